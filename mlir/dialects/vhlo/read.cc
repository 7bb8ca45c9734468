#include "mlir/dialects/vhlo/read.h"

#include "mlir/dialects/vhlo/decoder.h"
#include "mlir/dialects/vhlo/schema.h"

namespace ferry::vhlo {
namespace {

// What each version of MLIR's bytecode added.
enum Since : uint64_t {
  kDialectVersions = 1,
  kRegionSections = 2,
  kUseListOrders = 3,
  kOptionalArgumentLocations = 4,
  kProperties = 5,
  kNewest = 6,
};

enum Section : uint8_t {
  kStringSection = 0,
  kDialectSection = 1,
  kEntrySection = 2,
  kEntrySizeSection = 3,
  kOpSection = 4,
  kPropertySection = 8,
  kSectionCount,
};

// The parts that an op's encoding has.
enum Has : uint8_t {
  kHasAttributes = 0x01,
  kHasResults = 0x02,
  kHasOperands = 0x04,
  kHasSuccessors = 0x08,
  kHasRegions = 0x10,
  kHasUseListOrders = 0x20,
  kHasProperties = 0x40,
};

// The properties of the ops of Shardy that matter, in the order in which they are stored.
constexpr std::pair<llvm::StringRef, llvm::StringRef> kSdyFields[] = {{"manual_computation", "in_shardings"},
                                                                      {"manual_computation", "manual_axes"},
                                                                      {"manual_computation", "out_shardings"},
                                                                      {"mesh", "mesh"},
                                                                      {"mesh", "sym_name"},
                                                                      {"reshard", "sharding"},
                                                                      {"sharding_constraint", "sharding"}};

// A name in the file's table of ops.
struct OpKind {
  llvm::StringRef dialect, name;
  // Known once it is used.
  std::optional<mlir::OperationName> target = {};
  const OpSchema* schema = nullptr;
  llvm::SmallVector<llvm::StringRef> fields = {};
};

// Values are numbered within an isolated op: a region's first, then those of the region that is open inside it.
struct Scope {
  std::vector<mlir::Value> values;
  size_t next = 0;
};

class Reader {
 public:
  Reader(llvm::StringRef file, mlir::MLIRContext* context, int max_depth)
      : file_(file), context_(context), max_depth_(max_depth), decoder_(tables_, context, error_) {}

  // Appends the file's top-level ops to `top`.
  void Read(mlir::Block& top) {
    Cursor in(file_.drop_front(kMagic.size()), error_);
    ReadHeader(in);
    llvm::StringRef sections[kSectionCount];
    while (!in.AtEnd()) {
      auto [id, bytes] = ReadSection(in);
      if (id < kSectionCount) sections[id] = bytes;
    }
    ReadStrings({sections[kStringSection], error_});
    ReadOpNames({sections[kDialectSection], error_});
    ReadEntries({sections[kEntrySizeSection], error_}, {sections[kEntrySection], error_});
    if (Cursor properties(sections[kPropertySection], error_); !properties.AtEnd()) {
      properties_.resize(properties.Count());
      for (llvm::StringRef& bytes : properties_) bytes = properties.Bytes(properties.Unsigned());
    }
    Cursor ops(sections[kOpSection], error_);
    Scope scope;
    ReadBlock(ops, top, scope, -1);
  }

  // Empty if all went well.
  std::string Problem() const {
    if (!error_.is_unknown_feature() || producer_ <= kNewestVersion) return error_.message();
    return error_.message() + ": the program is of StableHLO version " + producer_.ToString() +
           ", and Ferry knows versions up to " + kNewestVersion.ToString() + "; export it for an older version";
  }

 private:
  void ReadHeader(Cursor& in) {
    version_ = in.Unsigned();
    llvm::StringRef producer = in.Bytes(in.rest().find('\0'));
    in.Byte();
    if (!producer.consume_front(kProducerPrefix) && !IsPortable(file_)) {
      error_.Set("this is MLIR bytecode, but not a portable StableHLO artifact; save the program as text or VHLO");
    }
    producer_ = Version::Parse(producer).value_or(Version());
    if (version_ > kNewest) error_.Unknown("bytecode format " + llvm::Twine(version_));
  }

  std::pair<uint8_t, llvm::StringRef> ReadSection(Cursor& in) {
    constexpr uint8_t kIsAligned = 0x80;
    const uint8_t id = in.Byte();
    const uint64_t size = in.Unsigned();
    if (id & kIsAligned) {
      const uint64_t alignment = in.Unsigned();
      in.Bytes((file_.data() - in.rest().data()) & (alignment - 1));
    }
    return {id & ~kIsAligned, in.Bytes(size)};
  }

  // The sizes come last string first, and count a final NUL.
  void ReadStrings(Cursor in) {
    std::vector<uint64_t> sizes(in.Count());
    for (uint64_t& size : llvm::reverse(sizes)) size = in.Unsigned();
    for (const uint64_t size : sizes) tables_.strings.push_back(in.Bytes(size).take_front(size - 1));
  }

  llvm::StringRef ReadName(Cursor& in, bool has_flag, bool& flag) {
    const llvm::StringRef* name = in.At(tables_.strings, has_flag ? in.UnsignedWithFlag(flag) : in.Unsigned());
    return name ? *name : "";
  }

  llvm::StringRef ReadDialect(Cursor& in) {
    const llvm::StringRef* name = in.At(dialects_, in.Unsigned());
    return name ? *name : "";
  }

  void ReadOpNames(Cursor in) {
    dialects_.resize(in.Count());
    for (llvm::StringRef& name : dialects_) {
      bool has_version = false;
      name = ReadName(in, version_ >= kDialectVersions, has_version);
      if (has_version) ReadSection(in);
    }
    if (version_ >= kOptionalArgumentLocations) in.Unsigned();  // their number
    while (!in.AtEnd()) {
      const llvm::StringRef dialect = ReadDialect(in);
      for (uint64_t count = in.Count(); count > 0; --count) {
        bool was_registered = false;
        kinds_.push_back({dialect, ReadName(in, version_ >= kProperties, was_registered)});
      }
    }
  }

  void ReadEntries(Cursor sizes, Cursor data) {
    tables_.attributes.resize(sizes.Count());
    tables_.types.resize(sizes.Count());
    auto read = [&](auto& entries) {
      llvm::StringRef dialect;
      uint64_t left_in_group = 0;
      for (auto& entry : entries) {
        while (left_in_group == 0 && !error_) {
          dialect = ReadDialect(sizes);
          left_in_group = sizes.Count();
        }
        --left_in_group;
        entry.dialect = dialect;
        entry.bytes = data.Bytes(sizes.UnsignedWithFlag(entry.is_binary));
      }
    };
    read(tables_.attributes);
    read(tables_.types);
  }

  void Identify(OpKind& kind) {
    std::string name = (kind.dialect + "." + kind.name).str();
    if (kind.dialect == "vhlo") {
      const auto [stem, suffix] = kind.name.rsplit("_v");
      const auto* schema = llvm::find_if(AllSchemas(), [&](const OpSchema& schema) { return schema.name == stem; });
      int revision = 0;
      if (schema == AllSchemas().end() || suffix.getAsInteger(10, revision) || revision < 1 ||
          revision > schema->newest_revision()) {
        return error_.Unknown("op " + name);
      }
      kind.schema = schema;
      kind.fields = schema->FieldsIn(revision);
      name = schema->SourceName();
    } else if (kind.dialect != "builtin" && kind.dialect != "sdy" && kind.dialect != "chlo") {
      return error_.Unknown("op " + name);
    }
    if (!kind.schema) context_->getOrLoadDialect(kind.dialect);
    kind.target = mlir::OperationName(name, context_);
  }

  static void SkipUseListOrders(Cursor& in, size_t values) {
    for (uint64_t count = values > 1 ? in.Count() : 1; count > 0; --count) {
      if (values > 1) in.Unsigned();
      bool in_pairs = false;
      for (uint64_t uses = in.Bounded(in.UnsignedWithFlag(in_pairs)); uses > 0; --uses) in.Unsigned();
    }
  }

  static void Define(Cursor& in, mlir::ValueRange values, Scope& scope) {
    for (const mlir::Value value : values) {
      if (mlir::Value* slot = in.At(scope.values, scope.next++)) *slot = value;
    }
  }

  // Ops of sdy and chlo have builtin types, whose codes change with MLIR's releases. They follow from the
  // operands and shardings, so they are never decoded.
  static bool IsForeign(mlir::Operation* op) {
    return op && llvm::is_contained({"sdy", "chlo"}, op->getName().getDialectNamespace());
  }

  mlir::Type TypeLike(mlir::ValueRange values, size_t i) {
    if (i >= values.size()) error_.Corrupt("an op lacks an operand");
    return error_ ? mlir::NoneType::get(context_) : values[i].getType();
  }

  void ReadArguments(Cursor& in, mlir::Block& block, Scope& scope) {
    mlir::Operation* parent = block.getParentOp();
    for (uint64_t count = in.Count(); count > 0 && !error_; --count) {
      bool has_location = true;
      const uint64_t index = version_ >= kOptionalArgumentLocations ? in.UnsignedWithFlag(has_location) : in.Unsigned();
      const mlir::Type type =
          IsForeign(parent) ? TypeLike(parent->getOperands(), block.getNumArguments()) : decoder_.TypeAt(in, index);
      block.addArgument(type, has_location ? decoder_.ReadLocation(in) : mlir::UnknownLoc::get(context_));
    }
    Define(in, block.getArguments(), scope);
    if (version_ >= kUseListOrders && in.Byte()) SkipUseListOrders(in, block.getNumArguments());
  }

  void ReadBlock(Cursor& in, mlir::Block& block, Scope& scope, int depth) {
    bool has_arguments = false;
    uint64_t ops = in.Bounded(in.UnsignedWithFlag(has_arguments));
    if (has_arguments) ReadArguments(in, block, scope);
    for (; ops > 0 && !error_; --ops) ReadOp(in, block, scope, depth);
  }

  void ReadRegion(Cursor& in, mlir::Region& region, Scope& scope, int depth) {
    if (depth > max_depth_) error_.Set("regions nest more than " + llvm::Twine(max_depth_) + " deep");
    uint64_t blocks = in.Count();
    if (blocks == 0) return;
    const size_t first = scope.values.size();
    const size_t outer_next = std::exchange(scope.next, first);
    scope.values.resize(first + in.Count());
    for (; blocks > 0 && !error_; --blocks) ReadBlock(in, region.emplaceBlock(), scope, depth);
    scope.values.resize(first);
    scope.next = outer_next;
  }

  void ReadOp(Cursor& in, mlir::Block& block, Scope& scope, int depth) {
    OpKind* kind = in.At(kinds_, in.Unsigned());
    if (kind && !kind->target) Identify(*kind);
    const uint8_t has = in.Byte();
    const mlir::Location location = decoder_.ReadLocation(in);
    const auto attributes = has & kHasAttributes ? decoder_.Read<mlir::DictionaryAttr>(in) : nullptr;
    const llvm::StringRef* properties = has & kHasProperties ? in.At(properties_, in.Unsigned()) : nullptr;
    llvm::SmallVector<mlir::Type> types(has & kHasResults ? in.Count() : 0);
    for (mlir::Type& type : types) {
      const uint64_t index = in.Unsigned();
      type = kind && kind->schema ? decoder_.TypeAt(in, index) : mlir::NoneType::get(context_);
    }
    llvm::SmallVector<mlir::Value> operands(has & kHasOperands ? in.Count() : 0);
    for (mlir::Value& operand : operands) {
      if (const mlir::Value* value = in.At(scope.values, in.Unsigned())) operand = *value;
      if (!operand) error_.Corrupt("a value is used before it is defined");
    }
    if (has & kHasSuccessors) error_.Corrupt("an op branches");
    if (has & kHasUseListOrders) SkipUseListOrders(in, types.size());
    bool is_isolated = false;
    const uint64_t regions = has & kHasRegions ? in.Bounded(in.UnsignedWithFlag(is_isolated)) : 0;
    if (regions > kMaxRegions) error_.Corrupt("an op has too many regions");
    if (error_) return;

    // Casts join vhlo types to the builtin ones of other dialects.
    if (kind->name == "unrealized_conversion_cast" && regions == 0) return Define(in, operands, scope);

    mlir::Operation* op = mlir::Operation::create(location, *kind->target, types, operands, mlir::NamedAttrList(),
                                                  /*properties=*/nullptr, /*successors=*/{}, regions);
    block.push_back(op);
    SetAttributes(*kind, op, attributes, properties);
    if (regions > 0) {
      Scope own_scope;
      const bool has_section = is_isolated && version_ >= kRegionSections;
      Cursor section(has_section ? ReadSection(in).second : "", error_);
      for (mlir::Region& region : op->getRegions()) {
        ReadRegion(has_section ? section : in, region, is_isolated ? own_scope : scope, depth + 1);
      }
    }
    if (IsForeign(op)) {
      const bool has_body = regions > 0 && !op->getRegion(0).empty() && !op->getRegion(0).front().empty();
      mlir::Operation* source = has_body ? &op->getRegion(0).front().back() : op;
      for (mlir::OpResult result : op->getResults())
        result.setType(TypeLike(source->getOperands(), result.getResultNumber()));
    }
    Define(in, op->getResults(), scope);
  }

  // Before bytecode had properties, fields stood among the other attributes.
  void SetAttributes(const OpKind& kind, mlir::Operation* op, mlir::DictionaryAttr attributes,
                     const llvm::StringRef* properties) {
    mlir::NamedAttrList others(attributes);
    Cursor in(properties ? *properties : "", error_);
    if (kind.schema) {
      Fields fields;
      for (const llvm::StringRef name : kind.fields) {
        fields.emplace_back(name, properties ? decoder_.Read(in) : others.erase(name));
      }
      if (failed(SetFromFields(*kind.schema, fields, op))) error_.Corrupt("vhlo." + kind.name + " has a bad attribute");
    } else if (properties && mlir::isa<mlir::ModuleOp>(op)) {
      for (const llvm::StringRef name : {"sym_name", "sym_visibility"}) {
        if (const mlir::Attribute value = decoder_.ReadOptionalAttribute(in)) others.set(name, value);
      }
    } else if (properties && kind.dialect == "sdy") {
      for (const auto& [name, field] : kSdyFields) {
        if (name != kind.name) continue;
        if (const mlir::Attribute value = decoder_.Read(in)) others.set(field, value);
      }
    }
    for (const mlir::NamedAttribute& attribute : others) op->setAttr(attribute.getName(), attribute.getValue());
  }

  // An Operation has 23 bits for their number.
  static constexpr uint64_t kMaxRegions = 1 << 20;

  llvm::StringRef file_;
  mlir::MLIRContext* context_;
  int max_depth_;
  ReadError error_;
  Tables tables_;
  Decoder decoder_;
  uint64_t version_ = 0;
  Version producer_;
  std::vector<llvm::StringRef> dialects_;
  std::vector<OpKind> kinds_;
  std::vector<llvm::StringRef> properties_;
};

}  // namespace

// The first artifacts name MLIR as their producer, so this looks for the dialect among the strings.
bool IsPortable(llvm::StringRef bytes) {
  return bytes.starts_with(kMagic) && bytes.contains(llvm::StringLiteral::withInnerNUL("vhlo\0"));
}

mlir::OwningOpRef<mlir::ModuleOp> Read(llvm::StringRef bytes, mlir::Location file, int max_region_depth) {
  Reader reader(bytes, file.getContext(), max_region_depth);
  mlir::Block top;
  reader.Read(top);
  auto module = llvm::hasSingleElement(top) ? mlir::dyn_cast<mlir::ModuleOp>(top.front()) : nullptr;
  const std::string problem = reader.Problem();
  if (!problem.empty() || !module) {
    mlir::emitError(file, problem.empty() ? "the file is damaged: it holds no module" : problem);
    return nullptr;
  }
  module->remove();
  return module;
}

}  // namespace ferry::vhlo
