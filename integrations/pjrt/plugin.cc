// The plugin's table of entries, and those that concern errors, events and the plugin itself.

#include <algorithm>
#include <array>

#include "integrations/pjrt/buffer.h"
#include "integrations/pjrt/client.h"
#include "integrations/pjrt/entry.h"
#include "integrations/pjrt/executable.h"
#include "integrations/pjrt/execute.h"
#include "integrations/pjrt/ffi.h"
#include "integrations/pjrt/host_callbacks.h"
#include "integrations/pjrt/layouts.h"
#include "integrations/pjrt/profiler.h"
#include "integrations/pjrt/streams.h"
#include "mlir/dialects/vhlo/version.h"

namespace ferry::pjrt {
namespace {

absl::Status Await(const PJRT_Event& event) { return event.event ? event.event->Await() : absl::OkStatus(); }

void DefineErrorsAndEvents(PJRT_Api& api) {
  api.PJRT_Error_Destroy = [](auto* args) { delete args->error; };
  api.PJRT_Error_Message = [](auto* args) {
    const absl::string_view message = args->error->status.message();
    Lend(message, args->message, args->message_size);
  };
  Define(api.PJRT_Error_GetCode,
         [](auto& args) { args.code = static_cast<PJRT_Error_Code>(args.error->status.code()); });

  Define(api.PJRT_Event_Create, [](auto& args) { args.event = new PJRT_Event{std::make_shared<Event>()}; });
  Define(api.PJRT_Event_Set, [](auto& args) {
    const EventRef event = args.event->event;  // A callback may destroy the handle.
    event->Resolve(ToStatus(args.error_code, args.error_message, args.error_message_size));
  });
  Define(api.PJRT_Event_Destroy, [](auto& args) { delete args.event; });
  Define(api.PJRT_Event_IsReady,
         [](auto& args) { args.is_ready = !args.event->event || args.event->event->IsReady(); });
  Define(api.PJRT_Event_Error, [](auto& args) { return Await(*args.event); });
  Define(api.PJRT_Event_Await, [](auto& args) { return Await(*args.event); });
  Define(api.PJRT_Event_OnReady, [](auto& args) {
    const EventRef event = args.event->event;
    if (!event) return args.callback(nullptr, args.user_arg);
    event->AndThen([callback = args.callback, user_arg = args.user_arg](const absl::Status& status) {
      callback(ToError(status), user_arg);
    });
  });
}

PJRT_NamedValue VersionAttribute(std::string_view name, const std::array<int64_t, 3>& version) {
  PJRT_NamedValue value = NamedValue(name, PJRT_NamedValue_kInt64List);
  Lend(version, value.int64_array_value, value.value_size);
  return value;
}

void DefinePlugin(PJRT_Api& api) {
  Define(api.PJRT_Plugin_Initialize, [](auto&) {});
  Define(api.PJRT_Plugin_Attributes, [](auto& args) {
    using vhlo::kNewestVersion, vhlo::kOldestVersion;
    static constexpr std::array<int64_t, 3> kOldest = {kOldestVersion.major, kOldestVersion.minor,
                                                       kOldestVersion.patch};
    static constexpr std::array<int64_t, 3> kNewest = {kNewestVersion.major, kNewestVersion.minor,
                                                       kNewestVersion.patch};
    static const std::array attributes = {VersionAttribute("stablehlo_minimum_version", kOldest),
                                          VersionAttribute("stablehlo_current_version", kNewest)};
    Lend(attributes, args.attributes, args.num_attributes);
  });
}

// Newer frameworks call some entries without asking whether the plugin's version has them, so the table goes on.
union Table {
  using AnyEntry = PJRT_Error* (*)(void*);

  Table() {
    std::ranges::fill(entries, [](void*) {
      return ToError(absl::UnimplementedError("Ferry does not implement this entry of the PJRT C API"));
    });
    api.struct_size = PJRT_Api_STRUCT_SIZE;
    api.extension_start = StreamsExtension(LayoutsExtension(FfiExtension(ProfilerExtension())));
    api.pjrt_api_version = {PJRT_Api_Version_STRUCT_SIZE, nullptr, PJRT_API_MAJOR, PJRT_API_MINOR};
    for (auto define : {DefineErrorsAndEvents, DefinePlugin, DefineClient, DefineBuffers, DefineExecutables,
                        DefineExecute, DefineExecuteContexts, DefineHostCallbacks}) {
      define(api);
    }
  }

  PJRT_Api api;
  AnyEntry entries[2 * sizeof(PJRT_Api) / sizeof(AnyEntry)];
};

}  // namespace
}  // namespace ferry::pjrt

extern "C" [[gnu::visibility("default")]] const PJRT_Api* GetPjrtApi() {
  static const ferry::pjrt::Table table;
  return &table.api;
}
