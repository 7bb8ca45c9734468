#include "compiler/cuda/schedule/writer.h"

#include "compiler/cuda/target/tuning.h"
#include "compiler/kernel/rewrite.h"

namespace ferry::cuda {

using kernel::Atomic;
using kernel::Buffer;
using kernel::Expr;
using kernel::Op;
using kernel::Type;

void Writer::AddLaunch(kernel::Kernel& kernel, int threads, llvm::function_ref<void(Writer&)> write) {
  Writer writer(kernel, threads);
  write(writer);
  writer.phase_.tasks = std::max<int64_t>(writer.phase_.tasks, 1);
  kernel.phases.push_back(std::move(writer.phase_));
}

Writer::Writer(kernel::Kernel& kernel, int threads)
    : kernel_(kernel),
      phase_{.tasks = 0,
             .task = kernel.builder.Variable(Type::kI32),
             .thread = kernel.builder.IndexVariable(0, threads - 1)} {}

int Writer::NewRegisters(Type type, int64_t count) {
  const int buffer = kernel_.AddBuffer(Buffer::Kind::kRegisters, count * BytesOf(type));
  kernel_.buffers[buffer].type = type;
  return buffer;
}

int Writer::NewShared(int64_t bytes) {
  const int buffer = kernel_.AddBuffer(Buffer::Kind::kPrivate, bytes);
  kernel_.buffers[buffer].offset = shared_in_use_;
  shared_in_use_ += static_cast<int64_t>(llvm::alignTo(bytes, kVectorBytes));
  phase_.private_bytes = std::max(phase_.private_bytes, shared_in_use_);
  return buffer;
}

void Writer::WithScratch(Body body) {
  const int64_t before = shared_in_use_;
  body();
  shared_in_use_ = before;
}

kernel::Block Writer::Record(Body body) {
  kernel::Block outside = std::exchange(phase_.body, {});
  body();
  return std::exchange(phase_.body, std::move(outside));
}

Expr Writer::Load(int buffer, Type type, Expr index) {
  return builder().Load(buffer, type, index, builder().Bool(true));
}

void Writer::Store(int buffer, Expr index, Expr value) { Store({{buffer, index, value, builder().Bool(true)}}); }

void Writer::Store(const kernel::Stores& stores) {
  llvm::SmallMapVector<Expr, kernel::Stores, 4> by_guard;
  for (const auto& [buffer, index, value, guard] : stores)
    by_guard[guard].push_back({buffer, index, value, builder().Bool(true)});
  for (auto& [guard, group] : by_guard) If(guard, [&] { phase_.body.emplace_back(std::move(group)); });
}

llvm::SmallVector<Expr> Writer::Let(llvm::ArrayRef<Expr> values) {
  kernel::Lets lets;
  const auto name = [&](Expr value) {
    if (value->is_constant()) return value;
    const bool is_index = value->type == Type::kIndex;
    lets.push_back(
        {is_index ? builder().IndexVariable(value->min, value->max) : builder().Variable(value->type), value});
    return lets.back().variable;
  };
  llvm::SmallVector<Expr> variables = llvm::map_to_vector(values, name);
  phase_.body.emplace_back(std::move(lets));
  return variables;
}

void Writer::If(Expr condition, Body body) {
  if (condition->is(0)) return;
  if (condition->is(1)) return body();
  kernel::If branch{condition, Record(body)};
  phase_.body.emplace_back(std::move(branch));
}

Expr Writer::Narrow(Expr index, int64_t min, int64_t max) {
  const Expr variable = builder().IndexVariable(min, max);
  if (min < max) phase_.body.emplace_back(kernel::Lets{{variable, index}});
  return variable;
}

void Writer::IfBelow(Expr index, int64_t limit, IndexedBody body) {
  If(IsBelow(index, limit), [&] { body(index->max < limit ? index : Narrow(index, index->min, limit - 1)); });
}

void Writer::For(int64_t count, IndexedBody body) {
  if (count <= 1) return Unroll(count, body);
  kernel::Loop loop{.variable = builder().IndexVariable(0, count - 1)};
  loop.body = Record([&] { body(loop.variable); });
  phase_.body.emplace_back(std::move(loop));
}

void Writer::Unroll(int64_t count, IndexedBody body) {
  for (int64_t i = 0; i < count; ++i) body(builder().Index(i));
}

void Writer::While(llvm::function_ref<Expr()> condition, Body body) {
  kernel::While loop;
  loop.prelude = Record([&] { loop.condition = condition(); });
  loop.body = Record(body);
  phase_.body.emplace_back(std::move(loop));
}

void Writer::ForEachBlock(int64_t count, IndexedBody body) {
  const int64_t first = phase_.tasks, blocks = std::clamp<int64_t>((kMaxBlocks - first) / 2, 1, count);
  phase_.tasks += blocks;
  const Expr number = phase_.task - builder().Int(Type::kI32, first);
  If(Apply(Op::kLtU, {number, builder().Int(Type::kI32, blocks)}), [&] {
    const Expr block = Narrow(number, 0, blocks - 1);
    For(llvm::divideCeilSigned(count, blocks), [&](Expr round) { IfBelow(Times(round, blocks) + block, count, body); });
  });
}

void Writer::ReturnIf(Expr condition) {
  If(condition, [&] { phase_.body.emplace_back(kernel::Return()); });
}

void Writer::Barrier() {
  if (threads() > 1) phase_.body.emplace_back(kernel::Barrier());
}

Expr Writer::Shuffle(Expr value, Lane lane, int distance) {
  const Expr result = builder().Variable(value->type);
  phase_.body.emplace_back(kernel::Shuffle{result, value, lane, distance});
  return result;
}

bool Writer::HasAtomic(Op op, Type type) {
  constexpr Op kOnIntegers[] = {Op::kAnd, Op::kOr, Op::kXor, Op::kMinS, Op::kMaxS, Op::kMinU, Op::kMaxU};
  return BitsOf(type) >= 32 && (op == Op::kAdd || llvm::is_contained(kOnIntegers, op));
}

void Writer::AtomicUpdate(Op op, int buffer, Expr index, Expr value) {
  phase_.body.emplace_back(Atomic{Atomic::Kind::kUpdate, buffer, index, value, op});
}

void Writer::AtomicStore(int buffer, Expr index, Expr value) {
  phase_.body.emplace_back(Atomic{Atomic::Kind::kStore, buffer, index, value});
}

Expr Writer::AtomicLoad(int buffer, Type type, Expr index) {
  const Expr result = builder().Variable(type);
  phase_.body.emplace_back(Atomic{.kind = Atomic::Kind::kLoad, .buffer = buffer, .index = index, .result = result});
  return result;
}

Expr Writer::CompareAndSwap(int buffer, Expr index, Expr expected, Expr desired) {
  const Expr result = builder().Variable(expected->type);
  phase_.body.emplace_back(Atomic{.kind = Atomic::Kind::kCompareAndSwap,
                                  .buffer = buffer,
                                  .index = index,
                                  .value = desired,
                                  .expected = expected,
                                  .result = result});
  return result;
}

}  // namespace ferry::cuda
