// Takes vectors of small records apart into a vector for each field, and puts them together again. A record of six
// fields is first split into two of three, so the shuffles grow with the sum of its prime factors and not their
// product.

#include "compiler/cpu/emit/emit_memory.h"

namespace ferry::cpu {

using llvm::Value;

namespace {

int LeastFactorOf(size_t number) {
  int factor = 2;
  while (number % factor != 0) ++factor;
  return factor;
}

int LanesIn(Value* vector) {
  return static_cast<int>(llvm::cast<llvm::FixedVectorType>(vector->getType())->getNumElements());
}

}  // namespace

int64_t MemoryEmitter::ShufflesForEachField(int64_t fields) {
  int64_t shuffles = 0;
  for (; fields > 1; fields /= LeastFactorOf(fields)) shuffles += LeastFactorOf(fields) - 1;
  return shuffles;
}

llvm::SmallVector<Value*> MemoryEmitter::SplitRecords(llvm::ArrayRef<Value*> vectors) {
  if (vectors.size() == 1) return {vectors[0]};
  const int factor = LeastFactorOf(vectors.size()), lanes = LanesIn(vectors[0]);
  llvm::SmallVector<Value*> fields(vectors.size());
  for (int first = 0; first < factor; ++first) {
    llvm::SmallVector<std::pair<int, int>> picks;
    for (int at = first; at < factor * lanes; at += factor) picks.emplace_back(at / lanes, at % lanes);
    llvm::SmallVector<Value*> shorter;  // the records of every `factor`th field
    for (size_t group = 0; group < vectors.size(); group += factor)
      shorter.push_back(Pick(vectors.slice(group, factor), picks));
    for (auto [number, field] : llvm::enumerate(SplitRecords(shorter))) fields[first + factor * number] = field;
  }
  return fields;
}

llvm::SmallVector<Value*> MemoryEmitter::JoinRecords(llvm::ArrayRef<Value*> fields) {
  if (fields.size() == 1) return {fields[0]};
  const int factor = LeastFactorOf(fields.size()), lanes = LanesIn(fields[0]);
  std::vector<llvm::SmallVector<Value*>> groups(fields.size() / factor);
  for (int first = 0; first < factor; ++first) {
    llvm::SmallVector<Value*> some;
    for (size_t number = first; number < fields.size(); number += factor) some.push_back(fields[number]);
    for (auto [group, shorter] : llvm::zip(groups, JoinRecords(some))) group.push_back(shorter);
  }
  llvm::SmallVector<Value*> vectors;
  for (const llvm::SmallVector<Value*>& group : groups) {
    for (int start = 0; start < factor * lanes; start += lanes) {
      llvm::SmallVector<std::pair<int, int>> picks;
      for (int at = start; at < start + lanes; ++at) picks.emplace_back(at % factor, at / factor);
      vectors.push_back(Pick(group, picks));
    }
  }
  return vectors;
}

}  // namespace ferry::cpu
