#include "mlir/attention/scores.h"

#include <llvm/ADT/SetVector.h>

#include "mlir/hlo/build/arrange.h"
#include "mlir/hlo/ir/precision.h"

namespace ferry::attention {
namespace {

using hlo::Dims;
using hlo::ShapeOf;
using mlir::Operation;
using mlir::Value;

constexpr int64_t kNone = std::numeric_limits<int64_t>::max();

Layout LayoutOf(llvm::ArrayRef<int64_t> labels, llvm::ArrayRef<int64_t> shape) {
  const Dims strides = hlo::DenseStrides(shape);
  return llvm::map_to_vector<8>(labels, [&](int64_t label) {
    return label < std::ssize(shape) && shape[label] > 1 ? Axis{shape[label], strides[label]} : Axis();
  });
}

bool FindAxes(Scores& scores, unsigned of_queries, int64_t min_length) {
  hlo::DotOp dot = scores.dot;
  const Dims space = SpaceOf(dot), all = llvm::to_vector<6>(llvm::seq<int64_t>(std::ssize(space)));
  Dims labels, groups, key, summed;
  for (int64_t label : all) {
    if (space[label] == 1) continue;
    if (label >= hlo::RankOf(dot)) {
      summed.push_back(label);
    } else if (!llvm::is_contained(LabelsOf(dot, of_queries), label)) {
      key.push_back(label);
    } else {
      (llvm::is_contained(LabelsOf(dot, 1 - of_queries), label) ? labels : groups).push_back(label);
    }
  }
  const std::optional<Placed> queries = OperandOf(dot, of_queries, LayoutOf(all, space));
  if (!queries || key.size() != 1 || summed.size() != 1 || space[key[0]] < min_length) return false;

  const auto* longest = llvm::max_element(groups, [&](int64_t a, int64_t b) { return space[a] < space[b]; });
  const int64_t query = longest != groups.end() && space[*longest] >= min_length ? *longest : kNone;
  llvm::erase(groups, query);
  // The batches are the shared axes that lie outside the query's, so that the usual layouts need no copy.
  const auto stride = [&](int64_t label) { return label == kNone ? 0 : queries->layout[label].stride; };
  labels.push_back(query);
  llvm::sort(labels, [&](int64_t a, int64_t b) { return stride(a) > stride(b); });
  scores.query = llvm::find(labels, query) - labels.begin();
  labels.insert(labels.begin() + scores.key(), key[0]);
  scores.first_group = labels.size();
  labels.append(groups);
  labels.append(summed);

  scores.layout = LayoutOf(labels, ShapeOf(dot));
  const Layout whole = LayoutOf(labels, space);
  scores.queries = OperandOf(dot, of_queries, whole).value_or(Placed());
  scores.keys = OperandOf(dot, 1 - of_queries, whole).value_or(Placed());
  return scores.queries.value && scores.keys.value && scores.HasAxes(scores.queries.layout, /*of_keys=*/false) &&
         scores.HasAxes(scores.keys.layout, /*of_keys=*/true);
}

bool FindDependents(Scores& scores) {
  llvm::SetVector<Operation*> reached;
  reached.insert(scores.dot);
  for (size_t next = 0; next < reached.size(); ++next) {
    for (Operation* user : reached[next]->getUsers()) {
      if (user->getBlock() != scores.dot->getBlock() || std::ssize(reached) > kMaxAttentionOps) return false;
      if (mlir::isa<hlo::DotOp>(user)) continue;
      if (!mlir::isa<hlo::MapOp, hlo::ViewOp, hlo::ReshapeOp, hlo::ReduceOp>(user) || user->getNumResults() != 1)
        return false;
      reached.insert(user);
    }
  }
  auto ops = reached.takeVector();
  llvm::sort(ops, std::mem_fn(&Operation::isBeforeInBlock));
  for (Operation* op : ops) {
    std::optional<Layout> layout = op == scores.dot ? std::optional(scores.layout) : std::nullopt;
    for (Value operand : op->getOperands()) {
      if (!layout && !mlir::isa<hlo::ReduceOp>(op)) layout = scores.dependents.lookup(operand);
    }
    if (auto view = mlir::dyn_cast<hlo::ViewOp>(op); view && layout) layout = LayoutOver(view, *layout);
    scores.dependents[op->getResult(0)] = layout;
  }
  return true;
}

std::optional<Scores::Reader> ReaderOf(const Scores& scores, mlir::OpOperand& use, const Layout& layout) {
  auto dot = mlir::cast<hlo::DotOp>(use.getOwner());
  const Dims space = SpaceOf(dot);
  const llvm::ArrayRef<int64_t> labels = LabelsOf(dot, use.getOperandNumber());
  Dims others, in_result;
  for (int64_t label : llvm::seq<int64_t>(std::ssize(space))) {
    if (!llvm::is_contained(labels, label)) others.push_back(label);
    in_result.push_back(label < hlo::RankOf(dot) ? label : -1);
  }
  std::optional<Layout> whole = Relayout(layout, ShapeOf(use.get()), space, labels);
  if (!dot->hasAttr(hlo::kAllowsTf32) || !whole || !PlaceAxis(*whole, scores.depth(), space, others))
    return std::nullopt;
  const std::optional<Placed> other = OperandOf(dot, 1 - use.getOperandNumber(), *whole);
  const std::optional<Layout> result = Relayout(*whole, space, ShapeOf(dot), in_result);
  if (!other || !result) return std::nullopt;
  const bool by_key = (*result)[scores.key()].stride != 0;
  if (!scores.HasAxes(*result, by_key) ||
      !(scores.HasAxes(other->layout, !by_key) || (by_key && SplatIn(other->value))))
    return std::nullopt;
  return Scores::Reader{dot, {use.get(), layout}, *other, {dot, *result}};
}

}  // namespace

std::optional<Scores> Scores::Of(hlo::DotOp dot, unsigned of_queries, int64_t min_length) {
  Scores scores{.dot = dot};
  if (!dot->hasAttr(hlo::kAllowsTf32) || !FindAxes(scores, of_queries, min_length) || !FindDependents(scores))
    return std::nullopt;
  for (const auto& [value, layout] : scores.dependents) {
    for (mlir::OpOperand& use : value.getUses()) {
      if (!mlir::isa<hlo::DotOp>(use.getOwner())) continue;
      const std::optional<Reader> reader = layout ? ReaderOf(scores, use, *layout) : std::nullopt;
      if (!reader) return std::nullopt;
      scores.readers.push_back(*reader);
    }
  }
  return scores;
}

bool Scores::HasAxes(const Layout& other, bool of_keys) const {
  return llvm::all_of(llvm::seq(depth()),
                      [&](size_t axis) {
                        const bool is_absent = of_keys ? axis == query || axis >= first_group : axis == key();
                        return !other[axis] == (is_absent || !layout[axis]);
                      }) &&
         other[depth()];
}

}  // namespace ferry::attention
