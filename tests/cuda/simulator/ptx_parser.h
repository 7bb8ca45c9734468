// The syntax of PTX, as far as LLVM and libdevice write it.

#ifndef FERRY_TESTS_CUDA_SIMULATOR_PTX_PARSER_H_
#define FERRY_TESTS_CUDA_SIMULATOR_PTX_PARSER_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ferry::cuda::sim {

struct Type {
  enum Kind : uint8_t { kPredicate, kUnsigned, kSigned, kFloat, kBfloat };

  // From a name such as "s32" or "f16x2". Untyped bits count as unsigned.
  static std::optional<Type> Named(std::string_view name);

  bool is_float() const { return kind >= kFloat; }
  int bytes() const { return bits / 8; }

  Kind kind = kUnsigned;
  uint8_t bits = 64;
  bool is_pair = false;  // Two of them in one register
};

struct Operand {
  enum Kind { kName, kBits, kDouble, kList };

  Kind kind = kName;
  std::string_view name;
  uint64_t value = 0;  // A number's bits, or an offset from the name
  bool negated = false;
  std::vector<Operand> items;  // Of {a, b}, (a, b) or a|b
};

enum class Space : uint8_t { kGeneric, kRegister, kGlobal, kShared, kLocal, kParameter };

struct Variable {
  Space space = Space::kGeneric;
  std::string_view name;
  Type type;
  uint64_t bytes = 0, alignment = 1;
  uint64_t count = 0;  // Of registers that are declared as name<count>
  bool is_extern = false;
  std::vector<Operand> initializer;
};

struct Statement {
  enum Kind { kInstruction, kLabel, kDeclaration, kOpenScope, kCloseScope };

  Kind kind;
  int line;
  std::string_view name;  // An opcode or a label
  std::optional<Operand> guard;
  std::vector<Operand> operands;  // For a label, its branch targets
  Variable variable;
};

struct FunctionText {
  std::string_view name;
  bool is_kernel = false;
  std::vector<Variable> results, parameters;
  uint64_t max_threads = 1024;
  std::vector<uint64_t> required_block;
  std::vector<Statement> body;  // Empty if it is only declared
};

// Its views point into the text.
struct ModuleText {
  std::string error;  // The first
  int version = 0;    // 78 for 7.8
  int target = 0;     // 90 for sm_90
  std::vector<Variable> variables;
  std::vector<FunctionText> functions;
};

ModuleText ParsePtx(std::string_view text);

}  // namespace ferry::cuda::sim

#endif  // FERRY_TESTS_CUDA_SIMULATOR_PTX_PARSER_H_
