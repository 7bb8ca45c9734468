#include "tests/cuda/simulator/ptx_parser.h"

#include <algorithm>
#include <bit>
#include <cctype>
#include <cmath>
#include <cstdlib>
#include <utility>

namespace ferry::cuda::sim {
namespace {

std::optional<Space> SpaceNamed(std::string_view directive) {
  if (directive == ".reg") return Space::kRegister;
  if (directive == ".global" || directive == ".const") return Space::kGlobal;
  if (directive == ".shared") return Space::kShared;
  if (directive == ".local") return Space::kLocal;
  if (directive == ".param") return Space::kParameter;
  return std::nullopt;
}

class Parser {
 public:
  explicit Parser(std::string_view text) : rest_(text) { Next(); }

  ModuleText Parse() && {
    while (!token_.empty()) {
      if (Take(".version")) {
        module_.version = static_cast<int>(std::lround(std::strtod(std::string(Next()).c_str(), nullptr) * 10));
      } else if (Take(".target")) {
        if (!token_.starts_with("sm_")) Fail("expected an architecture");
        if (!token_.empty()) module_.target = static_cast<int>(std::strtol(Next().data() + 3, nullptr, 10));
      } else if (Take(".address_size")) {
        Expect("64");
      } else {
        ParseDefinition();
      }
    }
    if (module_.target == 0) Fail("there is no .target");
    return std::move(module_);
  }

 private:
  void Fail(const std::string& message) {
    if (module_.error.empty()) {
      module_.error = "line " + std::to_string(line_) + ": " + message + " at '" + std::string(token_) + "'";
    }
    token_ = rest_ = "";
  }

  void SkipBlanks() {
    while (!rest_.empty()) {
      size_t length = std::isspace(rest_[0]) ? 1 : 0;
      if (rest_.starts_with("//")) length = std::min(rest_.find('\n'), rest_.size());
      if (rest_.starts_with("/*")) length = std::min(rest_.find("*/"), rest_.size() - 2) + 2;
      if (length == 0) return;
      line_ += static_cast<int>(std::ranges::count(rest_.substr(0, length), '\n'));
      rest_.remove_prefix(length);
    }
  }

  // Returns the token that it leaves.
  std::string_view Next() {
    SkipBlanks();
    const auto in_word = [](char c) { return std::isalnum(c) || c == '_' || c == '$' || c == '%'; };
    size_t length = std::min<size_t>(1, rest_.size());
    if (rest_.starts_with('"')) {
      length = std::min(rest_.find('"', 1), rest_.size() - 1) + 1;
    } else if (length > 0 && (in_word(rest_[0]) || rest_[0] == '.')) {
      // An opcode keeps its modifiers, but directives need no space between them.
      while (length < rest_.size()) {
        const bool colons = rest_.substr(length).starts_with("::");
        if (!colons && !in_word(rest_[length]) && (rest_[length] != '.' || rest_[0] == '.')) break;
        length += colons ? 2 : 1;
      }
    }
    const std::string_view token = rest_.substr(0, length);
    rest_.remove_prefix(length);
    return std::exchange(token_, token);
  }

  bool Take(std::string_view token) { return token_ == token && !Next().empty(); }
  void Expect(std::string_view token) {
    if (!Take(token)) Fail("expected " + std::string(token));
  }
  uint64_t ParseInteger() {
    if (token_.empty() || !std::isdigit(token_[0])) Fail("expected a number");
    return std::strtoull(std::string(Next()).c_str(), nullptr, 0);
  }

  template <typename Item>
  void ParseList(std::string_view close, Item item) {
    if (Take(close)) return;
    do item();
    while (Take(","));
    Expect(close);
  }

  Operand ParseOperand() {
    Operand operand;
    if (Take("[")) {
      operand = ParseOperand();
      Expect("]");
    } else if (token_ == "{" || token_ == "(") {
      operand.kind = Operand::kList;
      ParseList(Next() == "{" ? "}" : ")", [&] { operand.items.push_back(ParseOperand()); });
    } else if (Take("!")) {
      operand = ParseOperand();
      operand.negated = true;
    } else if (Take("-")) {
      operand = ParseOperand();
      operand.value = operand.kind == Operand::kDouble ? operand.value ^ uint64_t{1} << 63 : -operand.value;
    } else if (!token_.empty() && std::isdigit(token_[0])) {
      const char format = token_.size() > 2 && token_[0] == '0' ? static_cast<char>(std::tolower(token_[1])) : 0;
      const bool decimal = token_.find('.') != std::string_view::npos;
      operand.kind = format == 'd' || decimal ? Operand::kDouble : Operand::kBits;
      operand.value = format == 'd' || format == 'f' ? std::strtoull(std::string(Next()).c_str() + 2, nullptr, 16)
                      : decimal ? std::bit_cast<uint64_t>(std::strtod(std::string(Next()).c_str(), nullptr))
                                : ParseInteger();
    } else {
      operand.name = Next();
      if (Take("+") || token_ == "-") operand.value = ParseOperand().value;
      if (Take("|")) operand = {.kind = Operand::kList, .items = {operand, ParseOperand()}};
    }
    return operand;
  }

  // From the state space to the name.
  Variable ParseVariableType() {
    Variable variable;
    const std::optional<Space> space = SpaceNamed(token_);
    if (!space) Fail("expected a declaration");
    variable.space = space.value_or(Space::kGeneric);
    Next();
    bool describes_pointee = false;
    while (token_.starts_with('.')) {
      if (const std::optional<Type> type = Type::Named(token_.substr(1))) {
        variable.type = *type;
        variable.bytes = type->bytes() * (type->is_pair ? 2 : 1);
        variable.alignment = std::max(variable.alignment, variable.bytes);
        Next();
      } else if (Take(".align")) {
        const uint64_t alignment = ParseInteger();
        if (!describes_pointee) variable.alignment = alignment;
      } else if (token_ == ".ptr" || (describes_pointee && SpaceNamed(token_))) {
        describes_pointee = true;
        Next();
      } else {
        Fail("unknown attribute");
      }
    }
    return variable;
  }

  Variable ParseVariableName(Variable variable) {
    variable.name = Next();
    if (Take("<")) {
      variable.count = ParseInteger();
      Expect(">");
    }
    while (Take("[")) {
      variable.bytes *= token_ == "]" ? 0 : ParseInteger();
      Expect("]");
    }
    if (Take("=")) {
      Operand values = ParseOperand();
      variable.initializer = values.kind == Operand::kList ? std::move(values.items) : std::vector{values};
    }
    return variable;
  }

  void ParseDefinition() {
    const bool is_extern = Take(".extern");
    if (!Take(".visible")) Take(".weak");
    if (token_ != ".entry" && token_ != ".func") {
      module_.variables.push_back(ParseVariableName(ParseVariableType()));
      module_.variables.back().is_extern = is_extern;
      return Expect(";");
    }
    FunctionText& function = module_.functions.emplace_back();
    function.is_kernel = Next() == ".entry";
    const auto parse_variables = [&](std::vector<Variable>& list) {
      if (Take("(")) ParseList(")", [&] { list.push_back(ParseVariableName(ParseVariableType())); });
    };
    parse_variables(function.results);
    function.name = Next();
    parse_variables(function.parameters);
    while (token_.starts_with('.')) ParseFunctionAttribute(function);
    if (Take(";")) return;
    if (token_ != "{") Fail("expected a body");
    for (int depth = 0; depth > 0 || function.body.empty();) {
      depth += (token_ == "{") - (token_ == "}");
      if (token_.empty()) return Fail("expected }");
      ParseStatement(function.body);
    }
  }

  void ParseFunctionAttribute(FunctionText& function) {
    if (Take(".noreturn")) return;
    const std::string_view name = Next();
    std::vector<uint64_t> values;
    do values.push_back(ParseInteger());
    while (Take(","));
    if (name == ".reqntid") {
      function.required_block = values;
    } else if (name == ".maxntid") {
      function.max_threads = 1;
      for (uint64_t value : values) function.max_threads *= value;
    } else if (name != ".minnctapersm" && name != ".maxnreg") {
      Fail("unknown attribute " + std::string(name));
    }
  }

  void ParseStatement(std::vector<Statement>& body) {
    if (Take(";")) return;
    if (token_ == "{" || token_ == "}") {
      body.push_back({Next() == "{" ? Statement::kOpenScope : Statement::kCloseScope, line_});
    } else if (Take(".pragma")) {
      ParseList(";", [&] { Next(); });
    } else if (token_.starts_with('.')) {
      const Variable type = ParseVariableType();
      ParseList(";", [&] { body.push_back({Statement::kDeclaration, line_, {}, {}, {}, ParseVariableName(type)}); });
    } else {
      Statement& statement = body.emplace_back(Statement{Statement::kInstruction, line_});
      if (Take("@")) statement.guard = ParseOperand();
      statement.name = Next();
      if (Take(":")) {
        statement.kind = Statement::kLabel;
        if (!Take(".branchtargets")) return;
      }
      ParseList(";", [&] { statement.operands.push_back(ParseOperand()); });
    }
  }

  std::string_view rest_, token_;
  int line_ = 1;
  ModuleText module_;
};

}  // namespace

std::optional<Type> Type::Named(std::string_view name) {
  if (name == "pred") return Type{kPredicate, 1};
  const bool is_pair = name.ends_with("16x2");
  if (is_pair) name.remove_suffix(2);
  if (name == "bf16") return Type{kBfloat, 16, is_pair};
  if (name.size() < 2 || name == "f8" || std::string_view("busf").find(name[0]) == std::string_view::npos) {
    return std::nullopt;
  }
  const std::string_view size = name.substr(1);
  const uint8_t bits = size == "8" ? 8 : size == "16" ? 16 : size == "32" ? 32 : size == "64" ? 64 : 0;
  if (bits == 0) return std::nullopt;
  return Type{name[0] == 's' ? kSigned : name[0] == 'f' ? kFloat : kUnsigned, bits, is_pair};
}

ModuleText ParsePtx(std::string_view text) { return Parser(text).Parse(); }

}  // namespace ferry::cuda::sim
