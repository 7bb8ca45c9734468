#include "mlir/optimize/core/trip_count.h"

#include <llvm/ADT/DenseMap.h>

#include "mlir/optimize/core/evaluate.h"

namespace ferry::hlo {
namespace {

// The values that are known to be splats have their element here.
using Splats = llvm::SmallVector<std::optional<llvm::APInt>>;

Splats Run(mlir::Region& region, const Splats& arguments) {
  llvm::DenseMap<mlir::Value, std::optional<llvm::APInt>> known;
  for (auto [argument, splat] : llvm::zip(region.getArguments(), arguments)) known[argument] = splat;
  const auto splat_of = [&](mlir::Value value) { return known.contains(value) ? known.at(value) : SplatOf(value); };
  for (MapOp map : region.getOps<MapOp>()) {
    llvm::SmallVector<llvm::APInt, 3> operands;
    for (mlir::Value input : map.getInputs()) {
      if (const auto splat = splat_of(input)) operands.push_back(*splat);
    }
    if (operands.size() == map.getInputs().size()) known[map] = Evaluate(map, operands);
  }
  return llvm::map_to_vector(region.front().back().getOperands(), splat_of);
}

}  // namespace

Trips CountTrips(WhileOp loop) {
  const Splats inits = llvm::map_to_vector(loop.getInits(), SplatOf);
  const auto first = Run(loop.getCondition(), inits).front();
  if (!first) return Trips::kUnknown;
  if (first->isZero()) return Trips::kNone;
  const auto second = Run(loop.getCondition(), Run(loop.getBody(), inits)).front();
  return second && second->isZero() ? Trips::kOne : Trips::kAtLeastOne;
}

}  // namespace ferry::hlo
