// Recognizes, before and after fusion, the loops that plainly count to a constant.

#ifndef FERRY_MLIR_HLO_ANALYSIS_COUNTED_LOOP_H_
#define FERRY_MLIR_HLO_ANALYSIS_COUNTED_LOOP_H_

#include "mlir/hlo/ir/ops.h"

namespace ferry::hlo {

// An attribute of each hlo.while that is known to run a fixed number of times.
inline constexpr char kTrips[] = "trips";

struct CountedLoop {
  mlir::Value counter;  // in the body; it goes up by one
  int64_t first, trips;
};

std::optional<CountedLoop> AsCountedLoop(WhileOp loop);
// Of a counted loop, also after the passes that hide its counter and leave kTrips.
std::optional<int64_t> KnownTrips(WhileOp loop);
// What cost models take for any other loop: enough that its body outweighs what is around it.
inline constexpr int64_t kUnknownTrips = 16;

// How often an op runs.
struct Runs {
  double least = 1, assumed = 1, most = 1;
};
// Of the ops in the regions of `parent`, given its own.
Runs RunsInside(mlir::Operation* parent, Runs runs);
// Given those of its function.
Runs RunsOf(mlir::Operation* op, Runs of_function = {});

// The scatter that is all that a trip does with this state, as with a scan's outputs; or null. Before fusion.
ScatterOp SoleUpdateOf(WhileOp loop, unsigned number);

// Whether each trip has its own row of the op's array, as in a scan, and which way the trips go through them.
enum class RowOrder : uint8_t { kUp, kDown };
std::optional<RowOrder> ReplacesEachRow(ScatterOp scatter, const CountedLoop& loop);
std::optional<RowOrder> ReadsEachRow(GatherOp gather, const CountedLoop& loop);

// Looks into and out of fusions.
mlir::Value Definition(mlir::Value value);
std::optional<int64_t> IntegerConstant(mlir::Value value);

}  // namespace ferry::hlo

#endif  // FERRY_MLIR_HLO_ANALYSIS_COUNTED_LOOP_H_
