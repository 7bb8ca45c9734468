#include "runtime/testing/test_program.h"

#include <elf.h>

#include <algorithm>
#include <bit>
#include <cstddef>

#include <google/protobuf/text_format.h>

#include "proto/executable.pb.h"
#include "runtime/cpu/relocations.h"

namespace ferry {
namespace cuda {
extern const char kTestKernels[];
}  // namespace cuda

namespace {

void AddTypes(const std::vector<TensorSpec>& specs, google::protobuf::RepeatedPtrField<proto::TensorType>* types) {
  for (const TensorSpec& spec : specs) {
    proto::TensorType& type = *types->Add();
    type.set_element_type(Info(spec.shape.type()).name);
    for (int64_t dim : spec.shape.dims()) type.add_dims(dim);
    type.set_name(spec.name);
  }
  // As in a program with effects. It takes no buffer.
  types->Add()->set_element_type("token");
}

// It has no code, only a symbol with the function's address.
std::string ObjectWithEntry(abi::Entry entry) {
  struct Object {
    Elf64_Ehdr header;
    Elf64_Shdr sections[2];
    Elf64_Sym symbol;
    char name[sizeof(abi::kEntrySymbol)];
  } object = {
      .header = {.e_ident = ELFMAG,
                 .e_type = ET_REL,
                 .e_machine = cpu::Architecture::Host().elf_machine,
                 .e_shoff = offsetof(Object, sections),
                 .e_shnum = 2},
      .sections = {{.sh_type = SHT_STRTAB, .sh_offset = offsetof(Object, name), .sh_size = sizeof(Object::name)},
                   {.sh_type = SHT_SYMTAB, .sh_offset = offsetof(Object, symbol), .sh_size = sizeof(Elf64_Sym)}},
      .symbol = {.st_info = ELF64_ST_INFO(STB_GLOBAL, STT_FUNC),
                 .st_shndx = SHN_ABS,
                 .st_value = std::bit_cast<uint64_t>(entry)}};
  std::ranges::copy(abi::kEntrySymbol, object.name);
  return {reinterpret_cast<const char*>(&object), sizeof(object)};
}

}  // namespace

absl::StatusOr<std::shared_ptr<LoadedExecutable>> TestProgram::LoadOn(Device& device) const {
  proto::Executable executable;
  AddTypes(parameters, executable.mutable_parameters());
  AddTypes(results, executable.mutable_results());
  for (int result = 0; result < std::ssize(results); ++result) {
    if (results[result].aliased_parameter < 0) continue;
    proto::Alias& alias = *executable.add_aliases();
    alias.set_parameter(results[result].aliased_parameter);
    alias.set_result(result);
  }
  for (const Transfer& transfer : transfers) {
    proto::Transfer& added = *executable.add_transfers();
    added.set_direction(transfer.direction == Direction::kToHost ? proto::Transfer::TO_HOST
                                                                 : proto::Transfer::FROM_HOST);
    added.set_channel(transfer.channel);
    added.set_channel_name(transfer.channel_name);
    AddTypes(transfer.values, added.mutable_values());
  }
  executable.set_arena_bytes(arena_bytes);
  executable.set_worker_scratch_bytes(worker_scratch_bytes);
  executable.set_constants(constants);
  if (device.name().starts_with("cuda")) {
    const std::string code = absl::StrCat("arch: 'sm_80' main ", gpu_commands);
    if (!google::protobuf::TextFormat::ParseFromString(code, executable.mutable_cuda())) return InvalidArgument(code);
    executable.mutable_cuda()->add_modules()->set_ptx(cuda::kTestKernels);
    return device.Load(executable);
  }
  executable.mutable_cpu()->add_objects(ObjectWithEntry(entry));
  return device.Load(executable);
}

}  // namespace ferry
