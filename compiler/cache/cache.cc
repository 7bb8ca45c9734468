#include "compiler/cache/cache.h"

#include <link.h>

#include <bit>
#include <cstdlib>

#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/BLAKE3.h>

#include "compiler/cpu/target/target.h"
#include "compiler/stored_program.h"

namespace ferry {
namespace {

constexpr int64_t kDefaultMib = 2048;

// The notes of the program or library that holds this code. Its build ID, a hash of all of it, is among them.
std::string ReadBuildNotes() {
  std::string notes;
  const auto visit = [](dl_phdr_info* module, size_t, void* found) -> int {
    const std::span segments(module->dlpi_phdr, module->dlpi_phnum);
    const auto holds_this_code = [&](const Elf64_Phdr& segment) {
      return std::bit_cast<uintptr_t>(&ReadBuildNotes) - module->dlpi_addr - segment.p_vaddr < segment.p_memsz;
    };
    if (std::ranges::none_of(segments, holds_this_code)) return 0;
    for (const Elf64_Phdr& segment : segments) {
      const auto* start = std::bit_cast<const char*>(module->dlpi_addr + segment.p_vaddr);
      if (segment.p_type == PT_NOTE) static_cast<std::string*>(found)->append(start, segment.p_memsz);
    }
    return 1;
  };
  dl_iterate_phdr(visit, &notes);
  return notes;
}

std::string Digest(std::initializer_list<std::string_view> parts) {
  llvm::BLAKE3 hash;
  for (const std::string_view part : parts) {
    hash.update(absl::StrCat(part.size(), ":"));
    hash.update(part);
  }
  return llvm::toHex(hash.final<20>(), /*LowerCase=*/true);
}

absl::StatusOr<std::string> KeyOf(std::string_view program, const proto::CompileOptions& options) {
  FERRY_ASSIGN_OR_RETURN(const cpu::Target target, cpu::FindTarget(options.target(), options.cpu()));
  return Digest({CompilerBuild(), program, options.SerializeAsString(), target.triple, target.cpu, target.features,
                 absl::StrCat(target.l2_bytes)});
}

std::string KeyWithShapes(const std::string& key, const InputShapes& shapes) {
  std::string text;
  for (const std::vector<int64_t>& sizes : shapes) absl::StrAppend(&text, absl::StrJoin(sizes, "x"), ";");
  return Digest({key, text});
}

constexpr int64_t kDynamic = -1;

ExecutableFile NoteOf(const std::vector<DeclaredInput>& inputs) {
  proto::Executable note;
  for (const DeclaredInput& input : inputs) {
    proto::TensorType& type = *note.add_parameters();
    type.set_name(input.name);
    for (const int64_t size : input.shape.value_or(std::vector{kDynamic})) type.add_dims(size);
  }
  return ExecutableFile::FromExecutable(std::move(note));
}

std::vector<DeclaredInput> InputsOf(const ExecutableFile& note) {
  std::vector<DeclaredInput> inputs;
  for (const proto::TensorType& type : note.executable().parameters()) {
    const std::vector<int64_t> shape(type.dims().begin(), type.dims().end());
    inputs.push_back({type.name(), shape == std::vector{kDynamic} ? std::nullopt : std::optional(shape)});
  }
  return inputs;
}

}  // namespace

const std::string& CompilerBuild() {
  static const auto& build = *new std::string(Digest({ReadBuildNotes()}));
  return build;
}

absl::StatusOr<std::unique_ptr<CompilationCache>> CompilationCache::Open(std::string folder, int64_t max_bytes) {
  if (const char* set = std::getenv("FERRY_CACHE_DIR"); set && folder.empty()) folder = set;
  if (folder.empty()) return nullptr;
  if (max_bytes == 0) {
    int32_t mib = kDefaultMib;
    if (const char* set = std::getenv("FERRY_CACHE_MIB"); set && *set && (!absl::SimpleAtoi(set, &mib) || mib <= 0)) {
      return InvalidArgument("FERRY_CACHE_MIB is '", set, "', which is not a positive number");
    }
    max_bytes = int64_t{mib} << 20;
  }
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  absl::Status folder_status;
  if (error) folder_status = InvalidArgument("cannot use ", folder, " as a cache: ", error.message());
  return std::unique_ptr<CompilationCache>(
      new CompilationCache(FileStore(folder, max_bytes), std::move(folder_status)));
}

// Whether a program needs shapes shows only once it is read. For one that does, the entry under its plain key is a
// note of the inputs to ask about.
absl::StatusOr<ExecutableFile> CompilationCache::Compile(std::string_view program, std::string_view name,
                                                         const proto::CompileOptions& options,
                                                         const ShapeSource& shapes) const {
  if (ExecutableFile::Recognizes(program)) {
    FERRY_ASSIGN_OR_RETURN(const StoredProgram stored, StoredProgram::Open(program, name, options, shapes));
    // With weights, the whole file is the key.
    if (stored.weights.empty()) return Compile(stored.source, name, stored.options, stored.shapes);
  }
  FERRY_ASSIGN_OR_RETURN(const std::string plain_key, KeyOf(program, options));
  const std::optional<ExecutableFile> known = options.dump_to().empty() ? store_.Find(plain_key) : std::nullopt;
  if (known && known->executable().code_case() != proto::Executable::CODE_NOT_SET) return *known;
  if (known && shapes) {
    if (const absl::StatusOr<InputShapes> given = shapes(InputsOf(*known)); given.ok()) {
      if (std::optional<ExecutableFile> found = store_.Find(KeyWithShapes(plain_key, *given))) return *found;
    }
  }

  bool is_dynamic = false;
  const ShapeSource watched = [&](const std::vector<DeclaredInput>& inputs) {
    is_dynamic = true;
    if (!known) store_.Insert(plain_key, NoteOf(inputs));
    return shapes(inputs);
  };
  FERRY_ASSIGN_OR_RETURN(proto::Executable compiled,
                         ferry::Compile(program, name, options, shapes ? watched : nullptr));
  ExecutableFile file = ExecutableFile::FromExecutable(std::move(compiled));
  store_.Insert(is_dynamic ? KeyWithShapes(plain_key, ParameterShapes(file.executable())) : plain_key, file);
  return file;
}

}  // namespace ferry
