// What a host pays to load a .ferry file, and to call a tiny program, through the C API.

#include <unistd.h>

#include <filesystem>
#include <random>
#include <string>

#include <absl/strings/escaping.h>
#include <absl/strings/substitute.h>
#include <benchmark/benchmark.h>

#include "integrations/c/ferry.hpp"

namespace ferry::api {
namespace {

// tanh(x @ w), with `rows` rows of 4 KiB in w.
std::string Layer(int64_t rows) {
  std::vector<float> weights(rows * 1024);
  std::mt19937 random(1);
  for (float& weight : weights) weight = std::uniform_real_distribution<float>(-1, 1)(random);
  return absl::Substitute(
      R"(func.func @main(%x: tensor<8x$0xf32>) -> tensor<8x1024xf32> {
           %w = stablehlo.constant dense<"0x$1"> : tensor<$0x1024xf32>
           %y = stablehlo.dot %x, %w : (tensor<8x$0xf32>, tensor<$0x1024xf32>) -> tensor<8x1024xf32>
           %z = stablehlo.tanh %y : tensor<8x1024xf32>
           return %z : tensor<8x1024xf32>
         })",
      rows, absl::BytesToHexString({reinterpret_cast<const char*>(weights.data()), weights.size() * sizeof(float)}));
}

// From the path of a file that is in the page cache to an executable, and its release.
void LoadFile(benchmark::State& state) {
  const std::string program = Layer(state.range(0) / 4);
  const std::string path = std::filesystem::temp_directory_path() / absl::Substitute("benchmark-$0.ferry", getpid());
  const Status compiled(ferry_compile_to_file(program.data(), program.size(), nullptr, path.c_str()));
  if (!compiled.ok()) return state.SkipWithError(compiled.message());
  const Device device = Device::Open().value();
  while (state.KeepRunning()) {
    const Executable executable =
        Executable::LoadFile(device, path.c_str(), {.share_pages = state.range(1) != 0}).value();
    if (state.range(2) && !Status(ferry_executable_check(executable.get())).ok()) state.SkipWithError("damaged");
  }
  std::filesystem::remove(path);
}
BENCHMARK(LoadFile)
    ->ArgNames({"weights_KiB", "share_pages", "checked"})
    ->Args({4, 0, 1})
    ->Args({4000, 0, 1})
    ->Args({64 << 10, 0, 1})
    ->Args({4000, 1, 1})
    ->Args({64 << 10, 1, 0})
    ->Args({64 << 10, 1, 1})
    ->Iterations(200)
    ->Unit(benchmark::kMicrosecond);

void CallTinyProgram(benchmark::State& state) {
  constexpr char kNegate[] = R"(func.func @main(%x: tensor<f32>) -> tensor<f32> {
    %y = stablehlo.negate %x : tensor<f32>
    return %y : tensor<f32>
  })";
  const Executable negate = Executable::Compile(Device::Open().value(), kNegate).value();
  const Tensor x = Tensor::From<float>(FERRY_TYPE_F32, {}, {1}).value();
  ferry_tensor *argument = x.get(), *result = nullptr;
  while (state.KeepRunning()) {
    if (!Status(ferry_execute(negate.get(), &argument, 1, &result, 1, nullptr)).ok()) state.SkipWithError("failed");
    ferry_tensor_release(result);
  }
}
BENCHMARK(CallTinyProgram);

}  // namespace
}  // namespace ferry::api

BENCHMARK_MAIN();
