#include <random>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "mlir/io/convert.h"
#include "mlir/io/diagnostics.h"
#include "mlir/io/read.h"

namespace ferry {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

// The converted program, or the error.
std::string Convert(std::string_view bytes, std::optional<vhlo::Version> version = {}, bool strip = true) {
  const absl::StatusOr<std::string> converted = ConvertProgram(bytes, "model", {version.has_value(), version, strip});
  return converted.ok() ? *converted : std::string(converted.status().message());
}

std::string Main(const std::string& parameters, const std::string& body) {
  return absl::StrCat("func.func @main(", parameters, ") {\n", body, "\n  return\n}\n");
}

std::string Repeat(std::string_view text, int times) {
  std::string repeated;
  while (times-- > 0) repeated += text;
  return repeated;
}

// Defines `name`0 as `first`, and each further one as `step`, in which @ is the one before.
std::string Aliases(const std::string& name, const std::string& first, const std::string& step, int count) {
  std::string text = absl::StrCat(name, "0 = ", first, "\n");
  for (int i = 0; i < count; ++i) {
    absl::StrAppend(&text, name, i + 1, " = ", absl::StrReplaceAll(step, {{"@", absl::StrCat(name, i)}}), "\n");
  }
  return text;
}

// Holds each kind of field, in ops that every version has.
constexpr char kProgram[] = R"(module @example attributes {mhlo.num_replicas = 1 : i32} {
  func.func private @twice(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
    %0 = stablehlo.add %x, %x : tensor<2x3xf32>
    return %0 : tensor<2x3xf32>
  }
  func.func @main(%x: tensor<2x3xf32> {jax.name = "x"}, %i: tensor<5xi32>, %image: tensor<1x8x2xf32>,
                  %q: tensor<?x!quant.uniform<u8:f32, 0.5:3>, #stablehlo.bounds<7>>, %token: !stablehlo.token) {
    %s = stablehlo.constant dense<-0.0> : tensor<f32>
    %bits = stablehlo.constant dense<[true, false, true, true, false, false, true, false, true]> : tensor<9xi1>
    %yes = stablehlo.constant dense<true> : tensor<i1>
    %kernel = stablehlo.constant dense<1.5> : tensor<3x2x4xf32>
    %0 = call @twice(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
    %1 = stablehlo.exponential %0 {note = {a = [1 : i8, 2.5 : f16], b = f32}} : tensor<2x3xf32>
    %2 = stablehlo.dot_general %1, %x, contracting_dims = [1] x [1], precision = [HIGH, DEFAULT]
        : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x2xf32>
    %3 = stablehlo.convolution(%image, %kernel) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f],
        window = {stride = [2], reverse = [true]} {batch_group_count = 1, feature_group_count = 1}
        : (tensor<1x8x2xf32>, tensor<3x2x4xf32>) -> tensor<1x3x4xf32>
    %4 = "stablehlo.gather"(%x, %i) {slice_sizes = array<i64: 1, 3>, dimension_numbers = #stablehlo.gather<
        offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>}
        : (tensor<2x3xf32>, tensor<5xi32>) -> tensor<5x3xf32>
    %5 = stablehlo.while(%v = %s) : tensor<f32> cond {
      stablehlo.return %yes : tensor<i1>
    } do {
      %sum = stablehlo.reduce(%x init: %v) applies stablehlo.add across dimensions = [0, 1]
          : (tensor<2x3xf32>, tensor<f32>) -> tensor<f32>
      stablehlo.return %sum : tensor<f32>
    }
    %6 = "stablehlo.send"(%5, %token) {channel_handle = #stablehlo.channel_handle<handle = 4, type = 2>,
        is_host_transfer = true} : (tensor<f32>, !stablehlo.token) -> !stablehlo.token
    stablehlo.custom_call @log(%x) {api_version = 2 : i32, called_computations = [@twice],
        operand_layouts = [dense<[0, 1]> : tensor<2xindex>], result_layouts = []} : (tensor<2x3xf32>) -> ()
    return
  }
})";

TEST(ReadTest, TakesTextAsEditorsSaveIt) {
  const std::string expected = Convert(kProgram);
  ASSERT_THAT(expected, StartsWith("module @example"));
  EXPECT_EQ(Convert(absl::StrCat("\xEF\xBB\xBF", absl::StrReplaceAll(kProgram, {{"\n", "\r\n"}}))), expected);
  EXPECT_EQ(Convert(Convert(kProgram, {}, /*strip=*/false)), expected);
}

TEST(ReadTest, SaysWhatAFileIsInstead) {
  using std::string_view_literals::operator""sv;
  EXPECT_EQ(Convert(" \n"), "model: error: the file is empty");
  EXPECT_THAT(Convert("\xFF\xFEm\0o\0"sv), HasSubstr("UTF-16"));
  EXPECT_THAT(Convert("\x93NUMPY\x01\0"sv), HasSubstr("NumPy array"));
  EXPECT_THAT(Convert("HloModule jit_f"), HasSubstr("not StableHLO"));
  EXPECT_THAT(Convert("\x7F"
                      "ELF\x02\x01\0"sv),
              HasSubstr("neither StableHLO text"));
  EXPECT_THAT(Convert("ML\xEFR\x0DMLIR22\0"sv), HasSubstr("not a portable StableHLO artifact"));
}

TEST(ReadTest, NamesUnknownOps) {
  EXPECT_EQ(Convert(Main("", "  stablehlo.frob")), "model:2:3: error: stablehlo.frob is not a StableHLO op");
  EXPECT_EQ(Convert(Main("", "  tosa.add")), "model:2:3: error: tosa.add is not a StableHLO op");
  EXPECT_EQ(Convert(Main("", R"(  "stablehlo.frob"() : () -> ())")),
            "model:2:3: error: stablehlo.frob is not a StableHLO op");
  EXPECT_THAT(Convert(Main("", R"(  "tf.Add"() : () -> ())")),
              AllOf(StartsWith("model:2:"), HasSubstr("not a StableHLO op")));
}

TEST(ReadTest, ErrorsGiveTheFileFirstAndTheTracedSourceSecond) {
  const std::string text =
      Main("", R"(  %0 = stablehlo.iota dim = 0 : tensor<2xi32> loc("f"(callsite("net.py":7:1 at "run.py":9:1))))");
  const std::pair<std::string, std::string> cases[] = {{text, "model:2:8"},
                                                       {Convert(text, vhlo::kNewestVersion, false), "model"}};
  for (const auto& [bytes, place] : cases) {
    mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
    const auto module = ReadProgram(bytes, "model", context);
    ASSERT_TRUE(module.ok()) << module.status();
    const DiagnosticCollector diagnostics(context);
    EXPECT_TRUE(diagnostics.status().ok());
    (**module).getBody()->front().getRegion(0).front().front().emitError("too slow");
    EXPECT_EQ(diagnostics.status().message(), place + ": error: too slow\nnet.py:7:1: note: the op comes from here");
  }
}

TEST(ReadTest, InlinesResourcesAndExplainsElidedOnes) {
  auto with_weights = [](const char* type, const char* hex) {
    return absl::StrCat(Main("", absl::StrCat("%0 = stablehlo.constant dense_resource<w> : ", type)),
                        "{-# dialect_resources: {builtin: {w: \"0x01000000", hex, "\"}} #-}");
  };
  EXPECT_THAT(Convert(with_weights("tensor<3xi16>", "010002000300")), HasSubstr("dense<[1, 2, 3]>"));
  EXPECT_THAT(Convert(with_weights("tensor<3xi1>", "000100")), HasSubstr("dense<[false, true, false]>"));
  EXPECT_THAT(Convert(with_weights("tensor<3xi16>", "010002")), HasSubstr("has 3 bytes"));
  EXPECT_THAT(Convert(Main("", "%0 = stablehlo.constant dense_resource<__elided__> : tensor<9xf32>")),
              AllOf(StartsWith("model:2:6: error:"), HasSubstr("export it again")));
}

TEST(ReadTest, RefusesWhatPassesTheLimits) {
  EXPECT_THAT(Convert(Repeat("module {", 100'000)), HasSubstr("brackets nest more than 256 deep"));
  EXPECT_THAT(Convert(Repeat("module {", 200) + Repeat("}", 200)), HasSubstr("regions nest more than 100 deep"));
  EXPECT_THAT(Convert(Main("%x: tensor<" + Repeat("1x", 65) + "f32>", "")), HasSubstr("rank 65"));
  EXPECT_THAT(Convert(Main("%x: tensor<4294967296x4294967296xf32>", "")), HasSubstr("too large"));
  EXPECT_THAT(Convert(Aliases("!t", "tuple<>", "tuple<@, @>", 17) + Main("%x: !t17", "")),
              HasSubstr("more than 100000 members"));
  EXPECT_THAT(Convert(Aliases("!t", "tuple<>", "tuple<@, @>", 64)), HasSubstr("more than 1000000 members"));
  EXPECT_THAT(Convert(Aliases("#a", "[]", "[@]", 9999)), HasSubstr("nest more than 256 deep"));
  EXPECT_THAT(Convert(Aliases("#a", "[]", "{b = @, c = @}", 64)), HasSubstr("more than 1000000 members"));
  EXPECT_THAT(Convert(Aliases("!a", "() -> ()", "(@) -> ()", 9999)), HasSubstr("nest more than 256 deep"));
  EXPECT_THAT(Convert(Aliases("#a", "loc(unknown)", "loc(\"f\"(@))", 9999)), HasSubstr("nest more than 2500 deep"));
  EXPECT_THAT(Convert(Aliases("#a", "loc(\"f\")", "loc(callsite(@ at @))", 1000) + "module {} loc(#a1000)", {}, false),
              HasSubstr("module"));
  EXPECT_THAT(Convert("#a = affine_map<(d) -> (" + Repeat("- ", 99'999) + "d)>"), HasSubstr("not part of StableHLO"));
  EXPECT_THAT(Convert(Main("", "stablehlo.abs %0#4000000000 : tensor<f32>")), HasSubstr("at most 100000 results"));
  EXPECT_THAT(Convert(Main("%x: tensor<" + Repeat("1x", 99'999) + "f32>", "")), HasSubstr("over 4096 characters"));
  const std::string brackets = Repeat("(", 999);
  EXPECT_THAT(Convert(absl::StrCat("// ", brackets, "\nmodule attributes {a.b = \"\\\"", brackets, "\"} {}")),
              StartsWith("module"));
}

TEST(WriteTest, RefusesWhatCouldNotBeReadAgain) {
  for (const char* value : {"#stablehlo<precision HIGH>", "[@a::@b]", "1 : i128", "dense<1> : vector<2xi32>"}) {
    const std::string attributes = absl::StrCat("{a.b = ", value, "}");
    EXPECT_THAT(Convert("module attributes " + attributes + " {}", vhlo::kNewestVersion), HasSubstr("no form in VHLO"));
    EXPECT_THAT(Convert(Main("%x: tensor<f32>", "%0 = chlo.erf %x " + attributes + " : tensor<f32> -> tensor<f32>"),
                        vhlo::kNewestVersion),
                HasSubstr("no form in VHLO"));
  }
  EXPECT_THAT(Convert(Main("%x: tensor<f32>", "%0 = chlo.is_inf %x : tensor<f32> -> tensor<i1>"), vhlo::kNewestVersion),
              HasSubstr("chlo.is_inf has no form in VHLO"));
}

TEST(ReadTest, LeavesTheProgramOfOneDevice) {
  constexpr char kSharded[] = R"(module attributes {mhlo.num_partitions = 1 : i32} {
    sdy.mesh @mesh = <["x"=1]>
    func.func @main(%x: tensor<4xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}]>}) -> tensor<4xf32> {
      %0 = sdy.sharding_constraint %x <@mesh, [{"x":(1)2, ?}p0], replicated={}> : tensor<4xf32>
      sdy.sharding_group %0 group_id=3 : tensor<4xf32>
      %1 = sdy.manual_computation(%0) in_shardings=[<@mesh, [{"x"}]>] out_shardings=[<@mesh, [{}]>] manual_axes={"x"}
          (%part: tensor<4xf32>) {
        %2 = stablehlo.negate %part {sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{}]>]>} : tensor<4xf32>
        sdy.return %2 : tensor<4xf32>
      } : (tensor<4xf32>) -> tensor<4xf32>
      stablehlo.return %1 : tensor<4xf32>
    }
  })";
  EXPECT_THAT(Convert(kSharded),
              AllOf(HasSubstr("%0 = stablehlo.negate %arg0 : tensor<4xf32>\n    return %0"), Not(HasSubstr("sdy"))));
  const std::string for_eight = absl::StrReplaceAll(kSharded, {{"partitions = 1", "partitions = 8"}});
  EXPECT_THAT(std::string(ConvertProgram(for_eight, "model", {.strip_shardings = true}).status().message()),
              HasSubstr("written for 8 devices"));
}

TEST(VhloTest, EveryVersionKeepsTheProgram) {
  const std::string expected = Convert(kProgram);
  constexpr int kBeforeOne = 21;  // 0.20 is the last before 1.0
  for (int step = 9; step <= kBeforeOne + vhlo::kNewestVersion.minor; ++step) {
    const vhlo::Version version = step < kBeforeOne ? vhlo::Version{0, step} : vhlo::Version{1, step - kBeforeOne};
    const std::string artifact = Convert(kProgram, version, /*strip=*/step % 2 == 0);
    EXPECT_THAT(artifact, HasSubstr("StableHLO_v" + version.ToString()));
    EXPECT_EQ(Convert(artifact), expected) << version.ToString();
  }
}

TEST(VhloTest, ADowngradeNamesTheFirstVersionThatHoldsTheProgram) {
  const struct {
    std::string op, subject;
    vhlo::Version first;
  } cases[] = {
      {"%0 = stablehlo.tan %x : tensor<f32>", "stablehlo.tan", {1, 4}},
      {"%0 = stablehlo.convert %x : (tensor<f32>) -> tensor<i2>", "stablehlo.convert with i2", {1, 2}},
      {"%0 = stablehlo.log %x {result_accuracy = #stablehlo.result_accuracy<mode = "
       "#stablehlo.result_accuracy_mode<HIGHEST>>} : tensor<f32>",
       "stablehlo.log with result_accuracy",
       {1, 10}},
      {"stablehlo.custom_call @f() {api_version = 4 : i32} : () -> ()",
       "stablehlo.custom_call with api_version 4",
       {1, 3}},
      {"%0 = chlo.erf %x : tensor<f32> -> tensor<f32>", "chlo.erf", {1, 11}},
  };
  for (const auto& [op, subject, first] : cases) {
    // The op before it needs 0.10.0, which would not be enough.
    const std::string text = Main("%x: tensor<f32>", "%f8 = stablehlo.iota dim = 0 : tensor<2xf8E5M2FNUZ>\n" + op);
    const auto complaint = AllOf(StartsWith("model:3:"), HasSubstr(subject + " needs version " + first.ToString()));
    EXPECT_THAT(Convert(text, vhlo::kOldestVersion), complaint);
    EXPECT_THAT(Convert(text, vhlo::Version{first.major, first.minor - 1}), complaint);
    EXPECT_EQ(Convert(Convert(text, first)), Convert(text));
  }
  EXPECT_THAT(Convert(Main("", "%0 = stablehlo.create_token {a} : !stablehlo.token"), vhlo::kNewestVersion),
              HasSubstr("stablehlo.create_token with unit has no form in VHLO"));
}

TEST(VhloTest, ANewerArtifactIsReadIfItsOpsAreKnown) {
  const std::string newer = absl::StrReplaceAll(Convert(kProgram, vhlo::Version{1, 20}), {{"_v1.20.0", "_v9.99.0"}});
  EXPECT_EQ(Convert(newer), Convert(kProgram));
  EXPECT_THAT(Convert(absl::StrReplaceAll(newer, {{"add_v1", "add_v2"}})),
              HasSubstr("unknown op vhlo.add_v2: the program is of StableHLO version 9.99.0"));
}

TEST(VhloTest, DamageIsAnErrorOrAnotherValidProgram) {
  std::mt19937 random(1);
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  for (const vhlo::Version version : {vhlo::kOldestVersion, vhlo::kNewestVersion}) {
    const std::string artifact = Convert(kProgram, version, /*strip=*/false);
    for (size_t i = 0; i < artifact.size(); ++i) {
      EXPECT_FALSE(ReadProgram(artifact.substr(0, i), "model", context).ok()) << i;
      std::string damaged = artifact;
      damaged[i] = static_cast<char>(random());
      const auto module = ReadProgram(damaged, "model", context);
      if (!module.ok()) EXPECT_THAT(std::string(module.status().message()), StartsWith("model")) << i;
    }
  }
}

}  // namespace
}  // namespace ferry
