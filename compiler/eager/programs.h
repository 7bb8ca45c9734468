// Makes StableHLO programs of single ops, of graphs of other programs, and of their gradients. Its users need not see
// MLIR.

#ifndef FERRY_COMPILER_EAGER_PROGRAMS_H_
#define FERRY_COMPILER_EAGER_PROGRAMS_H_

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "proto/options.pb.h"
#include "runtime/core/tensor.h"

namespace ferry::eager {

struct Code;
struct Workshop;

// A function of fixed shapes. It never changes, and copies share it.
struct Program {
  std::vector<Shape> parameters, results;
  bool has_effects = false;    // So that running it again would not do the same
  bool may_take_long = false;  // Whatever its sizes
  std::string target;          // If it is one custom call
  std::shared_ptr<const Code> code;
};

// As in "tensor<2x3xf32>".
std::string TypeText(const Shape& shape);

// The program's last parameters are not the region's, but further operands after those of the op.
struct Region {
  const Program* program;
  size_t captured;
};

// From which on the op's operands are sizes, that its program needs as constants. SIZE_MAX for most ops.
size_t FirstSizeOperand(std::string_view op);

struct OpRequest {
  std::string_view name, attributes, result_types;  // As in ferry_op
  std::vector<Shape> operands;
  std::vector<Tensor> sizes;  // On the host: the operands from FirstSizeOperand on
  std::vector<Region> regions;
  size_t result_count;
};

// Its values are numbered in the order in which they come about.
struct Graph {
  struct Call {
    const Program* program;  // Null for the next parameter
    std::vector<int> arguments;
  };

  std::vector<Shape> parameters;
  std::vector<Call> calls;
  std::vector<int> results;
};

// It takes the parameters of another program and then the cotangents of some results, and gives some gradients.
struct Pullback {
  Program program;             // Without code if there are none
  std::vector<size_t> inputs;  // Whose gradients those are
};

// Not thread-safe. `options` say which custom calls the host serves, and give the limits of gradients.
class Programs {
 public:
  Programs();

  absl::StatusOr<Program> OfOp(const OpRequest& request, const proto::CompileOptions& options);
  Program OfGraph(const Graph& graph);
  // `bytes` are as Compile takes them.
  absl::StatusOr<Program> Read(std::string_view bytes, std::string_view name, const proto::CompileOptions& options);
  // For those `wanted` parameters that the `seeded` results depend on.
  absl::StatusOr<Pullback> PullbackOf(const Program& program, std::span<const size_t> wanted,
                                      std::span<const size_t> seeded, const proto::CompileOptions& options);

  // For Compile. The host tensors become constants, in place of the last parameters.
  std::string Serialize(const Program& program, std::span<const Tensor> constants = {});

 private:
  std::shared_ptr<Workshop> workshop_;
};

}  // namespace ferry::eager

#endif  // FERRY_COMPILER_EAGER_PROGRAMS_H_
