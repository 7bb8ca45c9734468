// Embeds the compiler in a C++ program, and gives the compiled program a function of the host's to call.

#include <cmath>
#include <ferry.hpp>
#include <iostream>

namespace {

constexpr char kProgram[] = R"(
func.func @main(%x: tensor<4xf64>) -> tensor<4xf64> {
  %gamma = stablehlo.custom_call @gamma(%x) : (tensor<4xf64>) -> tensor<4xf64>
  %factorial = stablehlo.multiply %x, %gamma : tensor<4xf64>
  return %factorial : tensor<4xf64>
})";

ferry_status* Gamma(void*, const ferry_tensor* const* operands, size_t, const ferry_tensor* const* results, size_t,
                    const ferry_attributes*) {
  double values[4];
  if (ferry_status* failure = ferry_tensor_read(operands[0], values, sizeof(values))) return failure;
  for (double& value : values) value = std::tgamma(value);
  return ferry_tensor_write(results[0], values, sizeof(values));
}

}  // namespace

int main() {
  namespace api = ferry::api;
  if (!api::Status(ferry_register_custom_call("gamma", Gamma, nullptr)).ok()) return 1;
  const api::Device device = api::Device::Open("cpu").value();
  const api::Executable factorial = api::Executable::Compile(device, kProgram).value();
  const api::Tensor x = api::Tensor::From<double>(FERRY_TYPE_F64, {4}, {3, 4, 5, 6}).value();

  const api::Execution run = factorial.Start({x}).value();
  for (const double value : run.results[0].Read<double>().value()) std::cout << value << "\n";
}
