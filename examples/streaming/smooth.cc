// Hosts smooth.mlir: a thread feeds it through a queue, and a handler prints what it sends.
//
//   ./dev bazel run //examples/streaming:smooth

#include <chrono>
#include <iostream>
#include <thread>

#include "compiler/compiler.h"
#include "device_context/rendezvous.h"
#include "runtime/io/file.h"
#include "runtime/platforms.h"

namespace ferry {
namespace {

absl::Status Smooth(const std::string& path) {
  FERRY_ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  FERRY_ASSIGN_OR_RETURN(const proto::Executable compiled, Compile(text, path, {}));
  FERRY_ASSIGN_OR_RETURN(const auto device, OpenDevice());
  FERRY_ASSIGN_OR_RETURN(const auto program, device->Load(compiled));

  Rendezvous rendezvous;
  ChannelQueue& queue = rendezvous.FromHostQueue("sample", /*capacity=*/2);
  rendezvous.OnSend("average", [](std::span<const Tensor> values) {
    std::cout << values[0].elements<float>()[0] << "\n";
    return absl::OkStatus();
  });

  float samples[] = {8, 8, 8, 0, 0};
  const std::jthread producer([&] {
    for (float& sample : samples) {
      // Push waits while the queue is full, and fails once the run has ended.
      if (!queue.Push({Tensor(Shape(ElementType::kF32, {}), Buffer(&sample, sizeof(sample)))}).ok()) return;
    }
  });

  int32_t count = std::size(samples);
  const Tensor arguments[] = {Tensor(Shape(ElementType::kI32, {}), Buffer(&count, sizeof(count)))};
  const Deadline deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  return program->Run(arguments, {.channels = &rendezvous, .deadline = deadline}).status();
}

}  // namespace
}  // namespace ferry

int main() {
  const absl::Status status = ferry::Smooth("examples/streaming/smooth.mlir");
  if (!status.ok()) std::cerr << status << "\n";
  return status.ok() ? 0 : 1;
}
