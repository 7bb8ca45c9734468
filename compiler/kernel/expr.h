// Expressions of the kernel IR: pure, typed, hash-consed, and simplified as they are built.

#ifndef FERRY_COMPILER_KERNEL_EXPR_H_
#define FERRY_COMPILER_KERNEL_EXPR_H_

#include <cstdint>

#include <llvm/ADT/ArrayRef.h>
#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/STLFunctionalExtras.h>
#include <llvm/Support/Allocator.h>

namespace ferry::kernel {

// Integers have no sign; ops do. kF16 is only converted and bitcast. kIndex is a signed integer that never overflows:
// each has a known range, and its sums are kept as affine forms.
enum class Type : uint8_t { kBool, kI8, kI16, kI32, kI64, kF16, kF32, kF64, kIndex };

int BitsOf(Type type);
inline int BytesOf(Type type) { return (BitsOf(type) + 7) / 8; }
inline bool IsFloat(Type type) { return type == Type::kF16 || type == Type::kF32 || type == Type::kF64; }
Type IntegerOfBits(int bits);

// Each op is about one machine instruction and has that instruction's limits: the value is unspecified after a shift
// by the width or more, or a float-to-integer conversion out of range. Integer division must not overflow or be by
// zero.
enum class Op : uint8_t {
  kConstant,  // `immediate` holds an integer, sign-extended (a bool is 0 or 1), or the bits of a double
  kVariable,
  kLane,      // the vector 0, 1, ..., width - 1
  kAffine,    // immediate + sum(coefficients[i] * operands[i])
  kFloorDiv,  // by the positive `immediate`
  kFloorMod,
  kIsNegative,  // of an index
  kToIndex,     // an integer that is known to be in the node's range
  kLoad,        // (index, guard) from buffer number `immediate`; unspecified where the guard is false
  kPrefetch,    // (value, index): the value, and a hint that buffer `immediate` will be read there
  kLanes,       // `width` lanes from lane `immediate` on; those past the operand's end are unspecified
  kHalfEnds,    // in each block of 2 * `immediate` lanes, every lane gets the last of the block's first half
  kCallWhere,   // (condition, otherwise, arguments...): see Builder::CallWhere
  // Integers and floats.
  kAdd,
  kSub,
  kMul,
  kEq,
  kNe,
  kSelect,
  // Floats. kMin and kMax return NaN for a NaN and put -0 below +0. kFma rounds once, kMulAdd once or twice.
  kDiv,
  kNeg,
  kAbs,
  kMin,
  kMax,
  kLt,
  kLe,
  kFma,
  kMulAdd,
  kSqrt,
  kFloor,
  kCeil,
  kTrunc,
  kRoundEven,
  kCopySign,
  kScale,  // x * 2^n, for an integral n of at most 252 (f32) or 2044 (f64) in size; see ScaleInTwoSteps
  // Of vectors of f32, on targets that have it. The first two operands each hold two bf16. The product of the high
  // halves is added to the third, and then that of the low ones. Subnormals become zero.
  kMulAddPairs,
  // Integers; the first three also bools, and kMinS also indices.
  kAnd,
  kOr,
  kXor,
  kShl,
  kShrS,
  kShrU,
  kDivS,
  kDivU,
  kRemS,
  kRemU,
  kMinS,
  kMinU,
  kMaxS,
  kMaxU,
  kLtS,
  kLtU,
  kLeS,
  kLeU,
  kDotPairs,        // of whole vectors of i32, on targets that have it: the sum of the products of the signed halves
  kDotQuads,        // of any i32: that of the unsigned bytes of the first and the signed bytes of the second
  kDotSignedQuads,  // like kDotPairs, of the signed bytes of both
  kPopcount,
  kClz,
  // To the node's type, with integers on either side taken as signed or unsigned. Not to kBool; not f64 to f16.
  kConvertS,
  kConvertU,
  kBitcast,
};

class Builder;
struct Node;

// A handle, valid as long as its Builder. Equal expressions are the same node.
class Expr {
 public:
  Expr() = default;
  explicit Expr(const Node* node) : node_(node) {}

  const Node* operator->() const { return node_; }
  const Node* node() const { return node_; }
  explicit operator bool() const { return node_ != nullptr; }
  bool operator==(const Expr&) const = default;

 private:
  const Node* node_ = nullptr;
};

struct Node {
  Op op;
  Type type;
  bool reads_memory = false;
  int32_t width = 1;             // lanes; an operand of width 1 is the same in every lane
  int32_t id = 0;                // in order of creation, so operands come first
  int32_t newest_variable = -1;  // the greatest id of a variable under it; inner loops have newer ones
  int64_t immediate = 0;
  int64_t min = 0, max = 0;  // of an index
  llvm::ArrayRef<Expr> operands;
  llvm::ArrayRef<int64_t> coefficients;
  const char* symbol = nullptr;
  Builder* builder = nullptr;

  bool is_constant() const { return op == Op::kConstant; }
  bool is(int64_t value) const { return is_constant() && !IsFloat(type) && immediate == value; }
  double real() const;  // a float constant's value
};

// Owns the nodes of one kernel. Ops on constants are folded, to the bits that the machine would give.
class Builder {
 public:
  Builder() = default;
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  Expr Int(Type type, int64_t value);   // wraps to the type
  Expr Float(Type type, double value);  // rounds to the type
  Expr Bool(bool value) { return Int(Type::kBool, value); }
  Expr Index(int64_t value) { return Int(Type::kIndex, value); }

  // Each call makes a new variable.
  Expr Variable(Type type, int width = 1);
  Expr IndexVariable(int64_t min, int64_t max);  // a constant if there is only one value
  Expr Lane(int width);

  // Any op from kAdd to kClz.
  Expr Make(Op op, llvm::ArrayRef<Expr> operands);
  // kConvertS, kConvertU or kBitcast.
  Expr Cast(Op op, Expr value, Type type);
  Expr Load(int buffer, Type type, Expr index, Expr guard);
  // `index` need not be in bounds, and counts elements of `value`'s type.
  Expr Prefetching(Expr value, int buffer, Expr index);
  Expr Lanes(Expr vector, int first, int width);
  Expr HalfEnds(Expr vector, int half);
  // `symbol(arguments...)` in the lanes where `condition` holds, `otherwise` in the rest. The function is one of libm's
  // and is called lane by lane, behind a branch: it is the slow path. `symbol` is a string literal.
  Expr CallWhere(const char* symbol, llvm::ArrayRef<Expr> arguments, Expr condition, Expr otherwise);

  // Indices; index.cc.
  Expr Affine(llvm::ArrayRef<Expr> terms, llvm::ArrayRef<int64_t> coefficients, int64_t constant);
  Expr FloorDiv(Expr index, int64_t divisor);
  Expr FloorMod(Expr index, int64_t divisor);
  Expr IsNegative(Expr index);
  Expr ToIndex(Expr integer, int64_t min, int64_t max);

  // `original`'s op on other operands, simplified anew.
  Expr Rebuild(Expr original, llvm::ArrayRef<Expr> operands);

 private:
  struct NodeInfo : llvm::DenseMapInfo<const Node*> {
    static unsigned getHashValue(const Node* node);
    static bool isEqual(const Node* a, const Node* b);
  };

  Expr Intern(Node node);
  Expr Simplify(Op op, llvm::ArrayRef<Expr> operands);
  Expr IndexArithmetic(Op op, Expr a, Expr b);

  llvm::BumpPtrAllocator memory_;
  llvm::DenseSet<const Node*, NodeInfo> nodes_;
  int64_t variables_ = 0;
};

// kScale for targets that have no such instruction. The bits are the same unless x * 2^(n / 2) is out of range.
Expr ScaleInTwoSteps(Expr x, Expr n);

// A constant of `like`'s type.
Expr ConstantLike(Expr like, double value);

inline Expr Apply(Op op, llvm::ArrayRef<Expr> operands) { return operands[0]->builder->Make(op, operands); }
inline Expr Select(Expr condition, Expr a, Expr b) { return Apply(Op::kSelect, {condition, a, b}); }
inline Expr operator+(Expr a, Expr b) { return Apply(Op::kAdd, {a, b}); }
inline Expr operator-(Expr a, Expr b) { return Apply(Op::kSub, {a, b}); }
inline Expr operator*(Expr a, Expr b) { return Apply(Op::kMul, {a, b}); }
inline Expr operator/(Expr a, Expr b) { return Apply(Op::kDiv, {a, b}); }
inline Expr operator&(Expr a, Expr b) { return Apply(Op::kAnd, {a, b}); }
inline Expr operator|(Expr a, Expr b) { return Apply(Op::kOr, {a, b}); }
inline Expr operator^(Expr a, Expr b) { return Apply(Op::kXor, {a, b}); }
inline Expr operator~(Expr a) { return a ^ a->builder->Int(a->type, -1); }

}  // namespace ferry::kernel

template <>
struct llvm::DenseMapInfo<ferry::kernel::Expr> {
  using Expr = ferry::kernel::Expr;
  using Pointer = DenseMapInfo<const ferry::kernel::Node*>;
  static Expr getEmptyKey() { return Expr(Pointer::getEmptyKey()); }
  static Expr getTombstoneKey() { return Expr(Pointer::getTombstoneKey()); }
  static unsigned getHashValue(Expr expr) { return Pointer::getHashValue(expr.node()); }
  static bool isEqual(Expr a, Expr b) { return a == b; }
};

#endif  // FERRY_COMPILER_KERNEL_EXPR_H_
