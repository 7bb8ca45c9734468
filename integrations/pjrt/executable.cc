#include "integrations/pjrt/executable.h"

#include <algorithm>
#include <functional>

#include "compiler/cache/load.h"
#include "integrations/pjrt/jax_calls.h"
#include "integrations/pjrt/xla.pb.h"
#include "runtime/io/file.h"

namespace ferry::pjrt {
namespace {

struct Assignment {
  int replicas, partitions;
  std::vector<PJRT_Device*> devices;
};

absl::StatusOr<Assignment> ReadAssignment(const PJRT_Client& client, const std::string& serialized_options) {
  xla::CompileOptions options;
  if (!options.ParseFromString(serialized_options)) return InvalidArgument("the compile options are malformed");
  for (const xla::CompileOptions::Override& given : options.overrides()) {
    if (!given.name().starts_with("xla_") && !given.name().starts_with("legacy_"))
      return InvalidArgument("No such compile option: '", given.name(), "'");
  }
  const xla::CompileOptions::Build& build = options.build();
  const int64_t replicas = std::max<int64_t>(build.replica_count(), 1),
                partitions = std::max<int64_t>(build.partition_count(), 1);
  if (replicas > std::ssize(client.devices) / partitions) {
    return InvalidArgument(replicas, " replicas of ", partitions, " partitions need more than the ",
                           client.devices.size(), " devices that there are");
  }
  Assignment assignment{static_cast<int>(replicas), static_cast<int>(partitions)};
  const auto& table = build.device_assignment().partitions();
  for (int number = 0; number < replicas * partitions; ++number) {
    const int replica = number / assignment.partitions, partition = number % assignment.partitions;
    const bool is_given = partition < table.size() && replica < table[partition].device_ids_size();
    const int64_t by_default = replicas * partitions == 1 ? client.local_devices[0]->description.id : number;
    FERRY_ASSIGN_OR_RETURN(PJRT_Device * device,
                           client.FindDevice(is_given ? table[partition].device_ids(replica) : by_default));
    if (std::ranges::count(assignment.devices, device) > 0)
      return InvalidArgument(device->description.text, " is assigned twice");
    assignment.devices.push_back(device);
  }
  return assignment;
}

absl::StatusOr<PJRT_LoadedExecutable*> Load(ExecutableFile file, PJRT_Client& client, const Assignment& assignment,
                                            std::string options) {
  auto executable = std::make_unique<PJRT_LoadedExecutable>(nullptr, &client);
  FERRY_ASSIGN_OR_RETURN(executable->program, Program::Create(std::move(file), std::move(options)));
  const Program& program = *executable->program;
  if (program.signature.device_count() != std::ssize(assignment.devices)) {
    return InvalidArgument(program.name, " runs on ", program.signature.device_count(), " devices, not on ",
                           assignment.devices.size());
  }
  for (PJRT_Device* device : assignment.devices) {
    if (device->is_local()) {
      executable->devices.push_back(device);
      executable->member_numbers.push_back(static_cast<int>(executable->members.size()));
      FERRY_ASSIGN_OR_RETURN(executable->loaded.emplace_back(), program.file.LoadOn(*device->device));
    }
    executable->members.push_back({device->description.id, device->is_local()});
  }
  return executable.release();
}

absl::Status CompileProgram(PJRT_Client_Compile_Args& args) {
  const std::string format(args.program->format, args.program->format_size);
  if (format != "mlir") return InvalidArgument("Ferry compiles StableHLO, not the format '", format, "'");
  std::string xla_options(args.compile_options, args.compile_options_size);
  FERRY_ASSIGN_OR_RETURN(const Assignment assignment, ReadAssignment(*args.client, xla_options));
  proto::CompileOptions options;
  const auto local = std::ranges::find_if(assignment.devices, &PJRT_Device::is_local);
  const Device& device = *(local == assignment.devices.end() ? args.client->local_devices[0] : *local)->device;
  AimAt(device, args.client->platform, options);
  options.set_replicas(assignment.replicas);
  options.set_partitions(assignment.partitions);
  options.set_pass_shards(true);
  options.set_interactive(true);
  options.set_mark_steps(args.client->platform == "cpu");
  options.set_calls_ffi(true);
  DeclareJaxCalls(options);
  FERRY_ASSIGN_OR_RETURN(proto::Executable executable,
                         Compile({args.program->code, args.program->code_size}, "program", options));
  FERRY_RETURN_IF_ERROR(AnswerInspections(executable));
  executable.set_framework_options(xla_options);
  FERRY_ASSIGN_OR_RETURN(args.executable, Load(ExecutableFile::FromExecutable(std::move(executable)), *args.client,
                                               assignment, std::move(xla_options)));
  return absl::OkStatus();
}

absl::Status Deserialize(PJRT_Executable_DeserializeAndLoad_Args& args) {
  const std::span given(args.serialized_executable, args.serialized_executable_size);
  FERRY_ASSIGN_OR_RETURN(const Buffer bytes, Buffer::Allocate(HostAllocator::Default(), std::ssize(given)));
  std::ranges::copy(given, bytes.data());
  FERRY_ASSIGN_OR_RETURN(ExecutableFile file, ExecutableFile::Parse(bytes));
  std::string options(args.overridden_serialized_compile_options, args.overridden_serialized_compile_options_size);
  if (options.empty()) options = file.executable().framework_options();
  FERRY_ASSIGN_OR_RETURN(const Assignment assignment, ReadAssignment(*args.client, options));
  FERRY_ASSIGN_OR_RETURN(args.loaded_executable, Load(std::move(file), *args.client, assignment, std::move(options)));
  return absl::OkStatus();
}

void MeasureMemory(PJRT_Executable_GetCompiledMemoryStats_Args& args) {
  const Program& program = *args.executable->program;
  int64_t arguments = 0, outputs = 0, aliased = 0;
  for (const TensorSpec& parameter : program.signature.parameters) arguments += parameter.shape.byte_size();
  for (const TensorSpec& result : program.signature.results) {
    outputs += result.shape.byte_size();
    if (result.aliased_parameter >= 0) aliased += result.shape.byte_size();
  }
  args.generated_code_size_in_bytes = program.file.byte_size();
  args.argument_size_in_bytes = arguments;
  args.output_size_in_bytes = outputs;
  args.alias_size_in_bytes = aliased;
  args.temp_size_in_bytes = program.file.executable().arena_bytes();
  args.peak_memory_in_bytes = args.total_size_in_bytes = arguments + outputs - aliased + args.temp_size_in_bytes;
  args.host_generated_code_size_in_bytes = args.host_argument_size_in_bytes = args.host_output_size_in_bytes =
      args.host_alias_size_in_bytes = args.host_temp_size_in_bytes = 0;
}

// A framework asks twice: for the size, and then for the bytes.
absl::Status GetHloModule(PJRT_Executable& executable, PJRT_Program& out) {
  std::call_once(executable.has_hlo_module, [&] { executable.hlo_module = ToHloModule(*executable.program); });
  Lend(std::string_view("hlo_with_config"), out.format, out.format_size);
  if (out.code != nullptr) {
    if (out.code_size < executable.hlo_module.size()) return InvalidArgument("the module has too little room");
    std::ranges::copy(executable.hlo_module, out.code);
  }
  out.code_size = executable.hlo_module.size();
  return absl::OkStatus();
}

const std::string& Fingerprint(PJRT_Executable& executable) {
  std::call_once(executable.has_fingerprint, [&] {
    const ExecutableFile& file = executable.program->file;
    const std::hash<std::string_view> hash;
    executable.fingerprint =
        absl::StrCat(hash(file.executable().SerializeAsString()), "-", hash(BytesOf(file.constants())));
  });
  return executable.fingerprint;
}

std::string DeviceAssignment(const PJRT_LoadedExecutable& executable) {
  const Signature& signature = executable.program->signature;
  xla::DeviceAssignment assignment;
  assignment.set_replica_count(signature.replicas);
  assignment.set_partition_count(signature.partitions);
  for (int partition = 0; partition < signature.partitions; ++partition) {
    xla::DeviceAssignment::Replicas& replicas = *assignment.add_partitions();
    for (int number = partition; number < signature.device_count(); number += signature.partitions)
      replicas.add_device_ids(executable.members[number].device);
  }
  return assignment.SerializeAsString();
}

void DefineProperties(PJRT_Api& api) {
  Define(api.PJRT_Executable_Name,
         [](auto& args) { Lend(args.executable->program->name, args.executable_name, args.executable_name_size); });
  Define(api.PJRT_Executable_NumReplicas,
         [](auto& args) { args.num_replicas = args.executable->program->signature.replicas; });
  Define(api.PJRT_Executable_NumPartitions,
         [](auto& args) { args.num_partitions = args.executable->program->signature.partitions; });
  Define(api.PJRT_Executable_NumOutputs,
         [](auto& args) { args.num_outputs = args.executable->program->result_of_output.size(); });
  Define(api.PJRT_Executable_OutputElementTypes,
         [](auto& args) { Lend(args.executable->program->outputs.types, args.output_types, args.num_output_types); });
  Define(api.PJRT_Executable_OutputDimensions, [](auto& args) {
    Lend(args.executable->program->outputs.ranks, args.dim_sizes, args.num_outputs);
    args.dims = args.executable->program->outputs.dims.data();
  });
  Define(api.PJRT_Executable_OutputMemoryKinds, [](auto& args) {
    Lend(args.executable->program->outputs.memory_kind_names, args.memory_kinds, args.num_outputs);
    args.memory_kind_sizes = args.executable->program->outputs.memory_kind_name_sizes.data();
  });
  Define(api.PJRT_Executable_SizeOfGeneratedCodeInBytes,
         [](auto& args) { args.size_in_bytes = args.executable->program->file.byte_size(); });
  Define(api.PJRT_Executable_GetCostAnalysis,
         [](auto& args) { Lend(args.executable->program->costs, args.properties, args.num_properties); });
  Define(api.PJRT_Executable_GetCompiledMemoryStats, [](auto& args) { MeasureMemory(args); });
  Define(api.PJRT_Executable_OptimizedProgram,
         [](auto& args) { return GetHloModule(*args.executable, *args.program); });
  Define(api.PJRT_Executable_Fingerprint, [](auto& args) {
    Lend(Fingerprint(*args.executable), args.executable_fingerprint, args.executable_fingerprint_size);
  });
  Define(api.PJRT_Executable_GetCompileOptions, [](auto& args) {
    GiveBytes(args.executable->program->options, args, args.serialized_compile_options,
              args.serialized_compile_options_deleter);
  });
}

}  // namespace

void DefineExecutables(PJRT_Api& api) {
  Define(api.PJRT_Client_Compile, [](auto& args) { return CompileProgram(args); });
  Define(api.PJRT_Executable_DeserializeAndLoad, [](auto& args) { return Deserialize(args); });
  Define(api.PJRT_Executable_Serialize, [](auto& args) {
    GiveBytes(args.executable->program->file.Serialize(), args, args.serialized_executable,
              args.serialized_executable_deleter);
  });
  Define(api.PJRT_Executable_Destroy, [](auto& args) { delete args.executable; });

  Define(api.PJRT_LoadedExecutable_GetExecutable,
         [](auto& args) { args.executable = new PJRT_Executable{args.loaded_executable->program}; });
  Define(api.PJRT_LoadedExecutable_AddressableDevices,
         [](auto& args) { Lend(args.executable->devices, args.addressable_devices, args.num_addressable_devices); });
  Define(api.PJRT_LoadedExecutable_GetDeviceAssignment, [](auto& args) {
    GiveBytes(DeviceAssignment(*args.executable), args, args.serialized_device_assignment,
              args.serialized_device_assignment_deleter);
  });
  Define(api.PJRT_LoadedExecutable_Delete, [](auto& args) { args.executable->deleted = true; });
  Define(api.PJRT_LoadedExecutable_IsDeleted, [](auto& args) { args.is_deleted = args.executable->deleted; });
  Define(api.PJRT_LoadedExecutable_Destroy, [](auto& args) { delete args.executable; });
  DefineProperties(api);
}

}  // namespace ferry::pjrt
