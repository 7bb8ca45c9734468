#include <fstream>
#include <sstream>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "integrations/c/ferry.hpp"

namespace ferry::api {
namespace {

using ::testing::ElementsAre;
using ::testing::FloatNear;
using ::testing::HasSubstr;
using ::testing::Pointwise;
using Floats = std::vector<float>;

class EagerTest : public ::testing::Test {
 protected:
  Array F32(const Dims& dims, const Floats& elements) const { return eager_.From(FERRY_TYPE_F32, dims, elements); }
  Array I32(int32_t value) const { return eager_.From(FERRY_TYPE_I32, {}, std::vector{value}); }
  static void ExpectNear(const Array& got, const Floats& want) {
    Result<Floats> read = got.Read<float>();
    ASSERT_TRUE(read.ok()) << read.status().message();
    EXPECT_THAT(read.value(), Pointwise(FloatNear(1e-5), want));
  }
  static std::string Why(const Array& array) { return array.status().message(); }

  Device device_ = Device::Open().value();
  Eager eager_ = Eager::Create(device_).value();
  Array x_ = F32({3}, {1, 2, 3}), m_ = F32({2, 3}, {1, 2, 3, 4, 5, 6});
};

TEST_F(EagerTest, OperatorsBroadcastAsNumPyDoes) {
  const Array y = 2 * m_ - x_ + F32({2, 1}, {10, 20});
  EXPECT_THAT(y.dims(), ElementsAre(2, 3));
  EXPECT_STREQ(y.device_name(), "cpu:0");
  ExpectNear(y, {11, 12, 13, 27, 28, 29});
  ExpectNear(Where(m_ > 2.5, x_, -x_), {-1, -2, 3, 1, 2, 3});
  ExpectNear(MatMul(m_, x_), {14, 32});
  ExpectNear(MatMul(m_, Reshape(m_, {2, 3, 1})), {14, 32, 32, 77});
  ExpectNear(Max(m_, {0}) + Mean(m_, {-1}, /*keep_dims=*/true), {6, 7, 8, 9, 10, 11});
  EXPECT_THAT(Sum(Cast(m_, FERRY_TYPE_I32)).Read<int32_t>().value(), ElementsAre(21));
}

TEST_F(EagerTest, ResultTypesFollowFromOperandsAndAttributes) {
  const Arrays top = eager_.Run(2, "chlo.top_k", {m_}, "k = 1");
  EXPECT_THAT(top[1].Read<int32_t>().value(), ElementsAre(2, 2));
  EXPECT_THAT(Op("stablehlo.concatenate", {m_, m_}, "dimension = 0").dims(), ElementsAre(4, 3));
  const Array spectrum = Op("stablehlo.fft", {x_}, "fft_type = #stablehlo<fft_type RFFT>, fft_length = array<i64: 3>");
  EXPECT_EQ(spectrum.type(), FERRY_TYPE_C64) << Why(spectrum);
  ExpectNear(Abs(spectrum), {6, std::sqrt(3.0F)});
  ExpectNear(eager_.Run(1, "stablehlo.iota", {}, "iota_dimension = 0", "tensor<2xf32>")[0], {0, 1});
  const Function greater =
      eager_.Record({F32({}, {0}), F32({}, {0})}, 1, [](const Arrays& in) { return Arrays{in[0] > in[1]}; }).value();
  ExpectNear(Op("stablehlo.sort", {x_}, "dimension = 0", "", {&greater}), {3, 2, 1});
}

TEST_F(EagerTest, OperandsThatAreSizesDecideTheKernel) {
  const auto sizes = [&](const Dims& dims) { return eager_.From(FERRY_TYPE_I64, {2}, dims); };
  EXPECT_THAT(Op("stablehlo.dynamic_reshape", {m_, sizes({3, 2})}).dims(), ElementsAre(3, 2));
  EXPECT_THAT(Op("stablehlo.dynamic_reshape", {m_, sizes({6, 1})}).dims(), ElementsAre(6, 1));
  EXPECT_FALSE(Op("stablehlo.dynamic_reshape", {m_, sizes({6, 1})}, "", "tensor<3x2xf32>").ok());
  ExpectNear(Op("stablehlo.real_dynamic_slice", {m_, sizes({1, 1}), sizes({2, 3}), sizes({1, 1})}), {5, 6});
  const Array drawn = Op("stablehlo.rng", {F32({}, {2}), F32({}, {3}), sizes({300, 300})},
                         "rng_distribution = #stablehlo<rng_distribution UNIFORM>");
  EXPECT_NEAR(Cast(Mean(Cast(drawn, FERRY_TYPE_F16)), FERRY_TYPE_F32).Read<float>().value()[0], 2.5, 0.02);
}

TEST_F(EagerTest, MistakesNameTheirCause) {
  EXPECT_THAT(Why(I32(1) < 2.5), HasSubstr("i32 cannot hold 2.5"));
  EXPECT_THAT(Why(Op("stablehlo.reshape", {m_})), HasSubstr("needs `result_types`"));
  EXPECT_THAT(Why(x_ + F32({2}, {1, 2})), HasSubstr("cannot broadcast [2] to [3]"));
  EXPECT_THAT(Why(Op("stablehlo.add", {x_, m_})), HasSubstr("needs equal shapes, but has [3] and [2, 3]"));
  EXPECT_THAT(Why(Exp(x_ + I32(1)) * 2), HasSubstr("f32 and i32"));
  EXPECT_THAT(Why(MatMul(m_, m_)), HasSubstr("contracts a dimension of size 3 with one of size 2"));
  EXPECT_THAT(Why(Op("stablehlo.plus", {x_})), HasSubstr("there is no op `stablehlo.plus`"));
  EXPECT_THAT(Why(Op("stablehlo.transpose", {m_})), HasSubstr("permutation"));
  EXPECT_THAT(Why(Op("stablehlo.transpose", {m_}, "permutation = [1, 0]")),
              HasSubstr("another kind of value for `permutation`"));
  EXPECT_THAT(Why(Op("stablehlo.abs", {m_}, "axis = 1")), HasSubstr("has no attribute `axis`"));
  EXPECT_THAT(Why(Op("stablehlo.abs", {m_}, "} extra {")), HasSubstr("cannot read"));
  EXPECT_THAT(Why(Op("stablehlo.abs", {m_}, "", "tensor<?xf32>")), HasSubstr("static shape"));
  EXPECT_THAT(Why(Op("stablehlo.reduce", {m_, x_})), HasSubstr("region"));
  EXPECT_THAT(Why(eager_.Run(1, "stablehlo.iota", {}, "iota_dimension = 0")[0]), HasSubstr("needs `result_types`"));

  const ferry_op negate = {"stablehlo.negate"};
  ferry_tensor *operand = nullptr, *result = x_.get();
  EXPECT_THAT(Status(ferry_eager_run(eager_.get(), &negate, &operand, 1, &result, 1)).message(),
              HasSubstr("operand 0: the tensor is null"));
  EXPECT_EQ(result, nullptr);
  EXPECT_FALSE(Status(ferry_eager_run(nullptr, &negate, &operand, 1, &result, 1)).ok());
  EXPECT_FALSE(Status(ferry_tape_gradient(nullptr, nullptr, nullptr, 0, nullptr, nullptr, 0)).ok());
  EXPECT_FALSE(Status(ferry_function_call(nullptr, nullptr, 0, nullptr, 0)).ok());
}

TEST_F(EagerTest, AFailureReachesWhoeverReadsWhatDependsOnIt) {
  const ferry_custom_call fail = [](void*, const ferry_tensor* const*, size_t, const ferry_tensor* const*, size_t,
                                    const ferry_attributes*) {
    return ferry_status_create(FERRY_CODE_DATA_LOSS, "no signal");
  };
  ASSERT_TRUE(Status(ferry_register_custom_call("sensor", fail, nullptr)).ok());
  const Array reading = Op("stablehlo.custom_call", {x_}, R"(call_target_name = "sensor")"), later = Sum(reading + 1);
  ASSERT_TRUE(later.ok()) << Why(later);
  EXPECT_THAT(later.Read<float>().status().message(), HasSubstr("no signal"));
  EXPECT_EQ((-reading).Read<float>().status().code(), FERRY_CODE_DATA_LOSS);
  ExpectNear(x_ + 1, {2, 3, 4});
}

TEST_F(EagerTest, AnOpReturnsAtOnceAndCanBeCancelled) {
  const Cancellation cancellation = Cancellation::Create().value();
  const Eager eager = Eager::Create(device_, {.cancellation = cancellation.get()}).value();
  const Array one = eager.Full(FERRY_TYPE_F32, {}, 1);
  const Function always = eager.Record({one}, 1, [](const Arrays& in) { return Arrays{in[0] > 0}; }).value();
  const Function root = eager.Record({one}, 1, [](const Arrays& in) { return Arrays{Sqrt(in[0])}; }).value();
  const Array endless = Op("stablehlo.while", {one}, "", "", {&always, &root}) + 1;
  ASSERT_EQ(endless.type(), FERRY_TYPE_F32) << Why(endless);
  cancellation.Cancel();
  EXPECT_EQ(endless.Read<float>().status().code(), FERRY_CODE_CANCELLED);
  EXPECT_EQ((-one).Read<float>().status().code(), FERRY_CODE_CANCELLED);
}

TEST_F(EagerTest, ARecordedFunctionRunsAndSavesAsOneProgram) {
  Array escaped;
  const Function f = eager_
                         .Record({x_}, 2,
                                 [&](const Arrays& in) {
                                   escaped = in[0];
                                   EXPECT_THAT(in[0].Read<float>().status().message(), HasSubstr("has no elements"));
                                   return Arrays{MatMul(m_, in[0]) + 1, in[0]};
                                 })
                         .value();
  ExpectNear(f({2 * x_})[0], {29, 65});
  EXPECT_THAT(Why(f({m_})[0]), HasSubstr("argument 0 is f32[2,3], but the function takes f32[3]"));
  EXPECT_THAT(Why(-escaped), HasSubstr("has no elements"));

  for (const std::string name : {"f.ferry", "f.mlir"}) {
    const std::string path = ::testing::TempDir() + name;
    ASSERT_STREQ(f.Save(path.c_str()).message(), "");
    const std::string bytes = (std::ostringstream() << std::ifstream(path).rdbuf()).str();
    const Tensor ones = Tensor::From(FERRY_TYPE_F32, {3}, Floats{1, 1, 1}).value();
    EXPECT_THAT(Executable::Compile(device_, bytes)->Run({ones}).value()[0].Read<float>().value(), ElementsAre(7, 16));
    const Tape tape({x_});
    ExpectNear(tape.Gradients(eager_.Load(bytes).value()({x_})[0])[0], {5, 7, 9});
  }
}

TEST_F(EagerTest, ASavedFunctionDoesNotDependOnTheThreadsThatRecordedIt) {
  const auto saved = [](int threads) {
    const Device device = Device::Open("cpu", {.threads = threads}).value();
    const Eager eager = Eager::Create(device).value();
    const Array large = eager.From(FERRY_TYPE_F32, {512, 512}, Floats(size_t{512} * 512));
    const Function f = eager.Record({large}, 1, [](const Arrays& in) { return Arrays{MatMul(in[0], in[0])}; }).value();
    const std::string path = ::testing::TempDir() + "product.ferry";
    EXPECT_STREQ(f.Save(path.c_str()).message(), "");
    return (std::ostringstream() << std::ifstream(path).rdbuf()).str();
  };
  EXPECT_TRUE(saved(1) == saved(16));
}

TEST_F(EagerTest, ATapeGivesGradientsAsOftenAsAsked) {
  const Tape tape({x_, m_});
  const Array y = MatMul(m_, x_ * x_);
  const Arrays gradients = tape.Gradients(Sum(y));
  ExpectNear(gradients[0], {10, 28, 54});
  ExpectNear(gradients[1], {1, 4, 9, 1, 4, 9});
  ExpectNear(tape.Gradients(y, F32({2}, {1, 0}))[0], {2, 8, 18});
  ExpectNear(tape.Gradients(x_)[0], {1, 1, 1});
  EXPECT_THAT(Why(tape.Gradients(y, x_)[0]), HasSubstr("seed 0 is f32[3], but its target is f32[2]"));
  EXPECT_THAT(Why(Tape({I32(1)}).Gradients(y)[0]), HasSubstr("holds no floats"));
}

TEST_F(EagerTest, WhatIsNotConnectedHasNoGradient) {
  const Tape tape({x_, m_});
  const Arrays same = eager_.Run(2, "stablehlo.optimization_barrier", {x_, m_});
  const Arrays gradients = tape.Gradients(3 * same[1]);
  EXPECT_TRUE(gradients[0].empty());
  ExpectNear(gradients[1], {3, 3, 3, 3, 3, 3});
  EXPECT_TRUE(tape.Gradients(Op("stablehlo.floor", {x_}))[0].empty());
}

TEST_F(EagerTest, TapesNest) {
  const Tape outer({x_});
  const Tape middle({x_});
  const Tape inner({x_});
  const Array slope = inner.Gradients(x_ * x_ * x_ + Exp(x_ - x_))[0], curvature = middle.Gradients(slope)[0];
  ExpectNear(slope, {3, 12, 27});
  ExpectNear(curvature, {6, 12, 18});
  ExpectNear(outer.Gradients(curvature)[0], {6, 6, 6});
  ExpectNear(inner.Gradients(slope + x_)[0], {7, 13, 19});
}

TEST_F(EagerTest, ATrainingStepCanBeRecordedWithItsTape) {
  const Function step = eager_
                            .Record({x_}, 1,
                                    [&](const Arrays& w) {
                                      const Tape tape(w);
                                      return Arrays{w[0] - 0.25 * tape.Gradients(Sum(w[0] * w[0]))[0]};
                                    })
                            .value();
  const Tape tape({x_});
  const Array after = step(step({x_}))[0];
  ExpectNear(after, {0.25, 0.5, 0.75});
  ExpectNear(tape.Gradients(after)[0], {0.25, 0.25, 0.25});
}

TEST_F(EagerTest, GradientsReachWhatFunctionsAndRegionsCapture) {
  const Eager eager = Eager::Create(device_, {.max_trips = 2}).value();
  const Array rate = eager.Full(FERRY_TYPE_F32, {}, 2), one = eager.Full(FERRY_TYPE_F32, {}, 1);
  const Function small = eager.Record({one}, 1, [](const Arrays& in) { return Arrays{in[0] < 5}; }).value();
  const Function grow = eager.Record({one}, 1, [&](const Arrays& in) { return Arrays{in[0] * rate}; }).value();
  const Tape tape({rate});
  ExpectNear(tape.Gradients(grow({Op("stablehlo.while", {one}, "", "", {&small, &grow})})[0])[0], {32});
}

TEST_F(EagerTest, CustomGradientsServeOpsFunctionsAndCustomCalls) {
  const ferry_custom_call twice = [](void*, const ferry_tensor* const* in, size_t, const ferry_tensor* const* out,
                                     size_t, const ferry_attributes*) {
    Floats elements(3);
    ferry_status_release(ferry_tensor_read(in[0], elements.data(), 12));
    for (float& element : elements) element *= 2;
    return ferry_tensor_write(out[0], elements.data(), 12);
  };
  ASSERT_TRUE(Status(ferry_register_custom_call("twice", twice, nullptr)).ok());
  const Tape tape({x_});
  const Array doubled = Op("stablehlo.custom_call", {x_}, R"(call_target_name = "twice")");
  EXPECT_THAT(Why(tape.Gradients(doubled)[0]), HasSubstr("no derivative of the custom call @twice"));
  ASSERT_TRUE(
      eager_.SetGradient("twice", [](const GradientCall& call) { return Arrays{2 * call.output_gradients[0]}; }).ok());
  ExpectNear(tape.Gradients(doubled * doubled)[0], {8, 16, 24});

  ASSERT_TRUE(
      eager_.SetGradient("stablehlo.floor", [](const GradientCall& call) { return call.output_gradients; }).ok());
  Function stop = eager_.Record({x_}, 1, [](const Arrays& in) { return in; }).value();
  ASSERT_TRUE(stop.SetGradient([](const GradientCall&) { return Arrays(1); }).ok());
  const Function both =
      eager_
          .Record({x_, x_}, 1,
                  [&](const Arrays& in) { return Arrays{Op("stablehlo.floor", {in[0]}) * stop({in[1]})[0]}; })
          .value();
  ExpectNear(tape.Gradients(both({x_, x_})[0])[0], {1, 2, 3});

  ASSERT_TRUE(
      eager_.SetGradient("stablehlo.sine", [](const GradientCall& call) { return Arrays{Sum(call.inputs[0])}; }).ok());
  EXPECT_THAT(Why(tape.Gradients(Sin(x_))[0]),
              HasSubstr("stablehlo.sine: the host gave f32[] for input 0, which is f32[3]"));
}

TEST_F(EagerTest, TheNumericalCheckFindsAWrongGradient) {
  const Function loss =
      eager_.Record({x_, m_}, 1, [](const Arrays& in) { return Arrays{Sum(Sin(in[0]) * Tanh(in[1] / 5))}; }).value();
  EXPECT_STREQ(loss.CheckGradient({x_, m_}).message(), "");
  ASSERT_TRUE(eager_
                  .SetGradient("stablehlo.sine",
                               [](const GradientCall& call) {
                                 return Arrays{
                                     call.output_gradients[0] *
                                     (Cos(call.inputs[0]) + Cast(call.inputs[0] > 2.5, FERRY_TYPE_F32) / 100)};
                               })
                  .ok());
  EXPECT_THAT(loss.CheckGradient({x_, m_}).message(), HasSubstr("the worst is argument 0[2]"));
}

TEST_F(EagerTest, StringsPassThroughChannelsWhole) {
  const Executable echo = Executable::Compile(device_, R"(
    func.func @main(%t: !stablehlo.token) -> !stablehlo.token {
      %b, %n, %u = "stablehlo.recv"(%t) {channel_handle = #stablehlo.channel_handle<handle = 1, type = 3>, is_host_transfer = true}
          : (!stablehlo.token) -> (tensor<2x4xui8>, tensor<2xi32>, !stablehlo.token)
      %v = "stablehlo.send"(%b, %n, %u) {channel_handle = #stablehlo.channel_handle<handle = 2, type = 2>, is_host_transfer = true}
          : (tensor<2x4xui8>, tensor<2xi32>, !stablehlo.token) -> !stablehlo.token
      return %v : !stablehlo.token
    })")
                              .value();
  const Channels channels = Channels::Create(echo).value();
  const Queue in = channels.RecvQueue("1").value(), out = channels.SendQueue("2").value();
  const std::vector<std::string> words = {"", std::string("a\0b\0", 4)};
  EXPECT_THAT(Strings::Create({"ok", "ferry"})->Push(in).message(),
              HasSubstr("string 1 has 5 bytes, but there is room for 4"));
  ASSERT_TRUE(Strings::Create(words)->Push(in).ok());
  ASSERT_TRUE(echo.Run({}, {.channels = channels.get()}).ok());
  EXPECT_EQ(Strings::Pop(out)->Read(), words);

  const std::vector<Tensor> padded = Strings::Create({"ab"})->ToTensors(3).value();
  EXPECT_THAT(padded[0].Read<char>().value(), ElementsAre('a', 'b', 0));
  const Tensor too_long = Tensor::From(FERRY_TYPE_I32, {1}, std::vector{4}).value();
  EXPECT_THAT(Strings::FromTensors(padded[0], too_long).status().message(), HasSubstr("room for 3"));
}

}  // namespace
}  // namespace ferry::api
