#include "compiler/aot/library.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>

#include <algorithm>
#include <cstddef>
#include <set>
#include <utility>

#include <absl/strings/ascii.h>

#include "compiler/aot/embedded.h"
#include "compiler/aot/header.h"
#include "compiler/aot/object.h"
#include "compiler/aot/shared_library.h"
#include "compiler/aot/static_library.h"
#include "runtime/executable/signature.h"
#include "runtime/os/status.h"
#include "runtime/standalone/model.h"

namespace ferry::aot {
namespace {

using standalone::Model;

// More than any machine has, and small enough that sums over all threads cannot overflow.
constexpr uint64_t kMaxScratchBytes = uint64_t{1} << 52;

// The arrays whose sizes change lie past the code's own arena.
std::vector<size_t> PlacePaddedArrays(const Signature& signature, size_t& arena_bytes) {
  std::vector<size_t> positions;
  for (const auto* tensors : {&signature.parameters, &signature.results}) {
    for (const TensorSpec& tensor : *tensors) {
      positions.push_back(arena_bytes);
      if (!tensor.dims.empty()) arena_bytes += AlignUp(tensor.shape.byte_size(), kFalseSharingBytes);
    }
  }
  return positions;
}

std::vector<const proto::CpuCode*> LevelsOf(const proto::Executable& executable) {
  std::vector<const proto::CpuCode*> levels = {&executable.cpu()};
  for (const proto::CpuCode& code : executable.fallbacks()) levels.push_back(&code);
  return levels;
}

// What the names of a level's functions end with.
std::string SuffixOf(size_t level) { return level == 0 ? "" : absl::StrCat(".", level); }

// Builds the object that defines standalone::kModelSymbol.
class ModelWriter {
 public:
  explicit ModelWriter(uint16_t machine) : object_{machine, {{Section::kAddresses}, {Section::kWeights}}} {}

  Object Write(const Signature& signature, standalone::Scratch scratch, const std::vector<size_t>& padded_positions,
               proto::Executable& executable) && {
    const Model model = {.level_count = LevelsOf(executable).size(),
                         .scratch = scratch,
                         .input_count = signature.parameters.size(),
                         .output_count = signature.results.size(),
                         .transfer_count = signature.transfers.size(),
                         .takes_seed = signature.takes_seed,
                         .size_count = signature.sizes.size(),
                         .given_sizes = signature.given_sizes,
                         .check_count = signature.checks.size()};
    const uint64_t at = Append(BytesOf(model));
    object_.Add({standalone::kModelSymbol, kTables, at, sizeof(model), STT_OBJECT, /*global=*/true});
    object_.sections[kWeights].Append(std::move(*executable.mutable_constants()), abi::kAlignment);
    std::string ranges;
    for (const Size& size : signature.sizes) ranges += BytesOf(standalone::SizeRange{size.min, size.max});
    Point(at + offsetof(Model, levels), {"", kTables, AppendLevels(LevelsOf(executable))});
    Point(at + offsetof(Model, constants), {"ferry_constants", kWeights});
    Point(at + offsetof(Model, arrays), {"", kTables, AppendArrays(signature, padded_positions)});
    Point(at + offsetof(Model, transfers), {"", kTables, AppendTransfers(signature.transfers)});
    Point(at + offsetof(Model, sizes), {"", kTables, Append(ranges)});
    Point(at + offsetof(Model, signature), {"", kTables, Append(SignatureAsJson(signature) + '\0')});
    return std::move(object_);
  }

 private:
  static constexpr int kTables = 0, kWeights = 1;

  uint64_t Append(std::string bytes) { return object_.sections[kTables].Append(std::move(bytes), alignof(Model)); }

  void Point(uint64_t pointer, Symbol target) {
    const uint32_t type = object_.machine == EM_X86_64 ? R_X86_64_64 : R_AARCH64_ABS64;
    object_.sections[kTables].patches.push_back({pointer, type, object_.Add(std::move(target))});
  }

  uint64_t AppendLevels(const std::vector<const proto::CpuCode*>& levels) {
    std::string table;
    for (const proto::CpuCode* code : levels) table += BytesOf(standalone::Level{nullptr, code->required_features()});
    const uint64_t start = Append(table);
    for (size_t i = 0; i < levels.size(); ++i)
      Point(start + i * sizeof(standalone::Level), {.name = abi::kEntrySymbol + SuffixOf(i), .global = true});
    return start;
  }

  uint64_t AppendArrays(const Signature& signature, const std::vector<size_t>& padded_positions) {
    using Entry = standalone::Array;
    std::vector<TensorSpec> tensors = signature.parameters;
    tensors.insert(tensors.end(), signature.results.begin(), signature.results.end());
    std::string table;
    for (auto position = padded_positions.begin(); const TensorSpec& tensor : tensors) {
      const ElementInfo& element = Info(tensor.shape.type());
      table += BytesOf(Entry{.bytes = static_cast<size_t>(tensor.shape.byte_size()),
                             .alignment = static_cast<uint32_t>(element.part_bytes()),
                             .aliased_input = tensor.aliased_parameter,
                             .rank = tensor.dims.size(),
                             .element_bytes = static_cast<size_t>(element.bytes()),
                             .padded_position = *position++});
    }
    const uint64_t start = Append(table);
    for (uint64_t at = start; const TensorSpec& tensor : tensors) {
      std::string dims;
      for (const PaddedDim& dim : tensor.dims) dims += BytesOf(dim);
      if (!dims.empty()) Point(at + offsetof(Entry, dims), {"", kTables, Append(dims)});
      at += sizeof(Entry);
    }
    return start;
  }

  uint64_t AppendTransfers(const std::vector<Transfer>& transfers) {
    using Entry = standalone::Transfer;
    std::string table;
    for (const Transfer& transfer : transfers) {
      table += BytesOf(Entry{.count = static_cast<uint32_t>(transfer.values.size()),
                             .is_send = transfer.direction == Direction::kToHost});
    }
    const uint64_t start = Append(table);
    for (uint64_t at = start; const Transfer& transfer : transfers) {
      std::string sizes;
      for (const TensorSpec& value : transfer.values) sizes += BytesOf(value.shape.byte_size());
      Point(at + offsetof(Entry, name), {"", kTables, Append(ChannelName(transfer) + '\0')});
      Point(at + offsetof(Entry, number), {"", kTables, Append(std::to_string(transfer.channel) + '\0')});
      Point(at + offsetof(Entry, bytes), {"", kTables, Append(sizes)});
      at += sizeof(Entry);
    }
    return start;
  }

  Object object_;
};

// The C library has the same functions on every target, so this machine's is asked.
absl::Status CheckImports(const Object& object) {
  static void* const libm_and_libc = dlopen(LIBM_SO, RTLD_LAZY);
  for (const Symbol& symbol : object.symbols) {
    if (symbol.section == Symbol::kUndefined && !dlsym(libm_and_libc, symbol.name.c_str())) {
      return absl::InternalError("the library would need " + symbol.name + ", which is not in libc or libm");
    }
  }
  return absl::OkStatus();
}

// The levels use the same names for their functions, so each gets a suffix.
void AppendLevel(const proto::CpuCode& code, size_t level, std::vector<Object>& objects) {
  const size_t first = objects.size();
  std::set<std::string> defined;
  for (const std::string& elf : code.objects()) {
    for (const Symbol& symbol : objects.emplace_back(Object::Read(elf)).symbols) {
      if (symbol.global && symbol.section != Symbol::kUndefined) defined.insert(symbol.name);
    }
  }
  for (Object& object : std::span(objects).subspan(first)) {
    for (Symbol& symbol : object.symbols) symbol.name += defined.contains(symbol.name) ? SuffixOf(level) : "";
  }
}

absl::StatusOr<Object> Link(const Signature& signature, standalone::Scratch scratch,
                            const std::vector<size_t>& padded_positions, proto::Executable& executable,
                            const std::string& name) {
  std::vector<Object> objects;
  for (size_t level = 0; const proto::CpuCode* code : LevelsOf(executable)) AppendLevel(*code, level++, objects);
  const uint16_t machine = objects[0].machine;
  objects.push_back(Object::Read(SupportObject(machine)));
  objects.push_back(ModelWriter(machine).Write(signature, scratch, padded_positions, executable));

  std::vector<std::string> exports;
  for (const char* suffix : standalone::kExports) exports.push_back(absl::StrCat(standalone::kExportPrefix, suffix));
  Object merged = Merge(std::move(objects), exports);
  for (Symbol& symbol : merged.symbols) {
    if (!symbol.global || symbol.section == Symbol::kUndefined) continue;
    symbol.name.replace(0, std::string_view(standalone::kExportPrefix).size(), name);
  }
  FERRY_RETURN_IF_ERROR(CheckImports(merged));
  return merged;
}

}  // namespace

absl::Status CheckLibraryName(const std::string& name) {
  const auto is_word = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
  if (name.empty() || absl::ascii_isdigit(name[0]) || !std::ranges::all_of(name, is_word)) {
    return InvalidArgument("'", name, "' is not a C identifier");
  }
  if (name == "ferry" || name == "ferry_run")
    return InvalidArgument("the name '", name, "' is taken by Ferry's headers");
  return absl::OkStatus();
}

absl::StatusOr<Library> MakeLibrary(proto::Executable executable, const LibraryOptions& options) {
  FERRY_RETURN_IF_ERROR(CheckLibraryName(options.name));
  if (executable.cpu().objects().empty()) return InvalidArgument("a library holds code for a CPU only");
  if (executable.has_preparation()) return InvalidArgument("a library's program is compiled with for_library");
  FERRY_ASSIGN_OR_RETURN(const Signature padded, Signature::FromProto(executable));
  const Signature signature = padded.ForHosts();
  if (signature.device_count() > 1) return InvalidArgument("a library runs on one device");
  for (const Transfer& transfer : signature.transfers) {
    if (transfer.direction == Direction::kCall)
      return InvalidArgument("a library cannot make the custom call @", transfer.channel_name);
  }
  standalone::Scratch scratch = {AlignUp(executable.arena_bytes(), kFalseSharingBytes),
                                 AlignUp(executable.worker_scratch_bytes(), kFalseSharingBytes)};
  const std::vector<size_t> padded_positions = PlacePaddedArrays(signature, scratch.arena_bytes);
  if (const uint64_t bytes = std::max(scratch.arena_bytes, scratch.thread_bytes); bytes > kMaxScratchBytes) {
    return absl::ResourceExhaustedError(absl::StrCat("out of memory: the temporaries take ", bytes, " bytes"));
  }

  Library library = {WriteHeader(options.name, signature, scratch, executable)};
  FERRY_ASSIGN_OR_RETURN(Object object, Link(signature, scratch, padded_positions, executable, options.name));
  FERRY_ASSIGN_OR_RETURN(library.pieces, options.shared ? WriteSharedLibrary(std::move(object), options.file_name)
                                                        : WriteStaticLibrary(std::move(object)));
  return library;
}

}  // namespace ferry::aot
