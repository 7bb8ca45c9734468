// Errors, events and the way in which each file defines its entries of the PJRT C API.

#ifndef FERRY_INTEGRATIONS_PJRT_ENTRY_H_
#define FERRY_INTEGRATIONS_PJRT_ENTRY_H_

#include <xla/pjrt/c/pjrt_c_api.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include <absl/status/status.h>

#include "runtime/async/event.h"

// Never OK: success is a null pointer.
struct PJRT_Error {
  absl::Status status;
};

struct PJRT_Event {
  ferry::EventRef event;  // Null if it has succeeded from the start
};

namespace ferry::pjrt {

inline PJRT_Error* ToError(absl::Status status) { return status.ok() ? nullptr : new PJRT_Error{std::move(status)}; }

// PJRT's codes are Abseil's.
inline absl::Status ToStatus(PJRT_Error_Code code, const char* message, size_t size) {
  return absl::Status(static_cast<absl::StatusCode>(code), {message, size});
}

// A PJRT_CallbackError.
inline PJRT_Error* MakeError(PJRT_Error_Code code, const char* message, size_t size) {
  return ToError(ToStatus(code, message, size));
}

// Sets `entry` to a lambda without captures that takes the arguments by reference and returns a status or nothing.
template <typename Args, typename Body>
void Define(PJRT_Error* (*&entry)(Args*), Body) {
  entry = [](Args* args) -> PJRT_Error* {
    if constexpr (std::is_void_v<decltype(Body()(*args))>) {
      Body()(*args);
      return nullptr;
    } else {
      return ToError(Body()(*args));
    }
  };
}

// Points a pair of output fields at a string or a vector that outlives the call.
template <typename Range, typename Pointer>
void Lend(Range&& range, Pointer& data, size_t& size) {
  data = range.data();
  size = range.size();
}

// Hands `bytes` to the caller, who passes `owner` to `deleter` afterwards.
template <typename Args, typename Owner>
void GiveBytes(std::string bytes, Args& args, Owner*& owner, void (*&deleter)(Owner*)) {
  auto* given = new std::string(std::move(bytes));
  Lend(*given, args.serialized_bytes, args.serialized_bytes_size);
  owner = reinterpret_cast<Owner*>(given);
  deleter = [](Owner* owner) { delete reinterpret_cast<std::string*>(owner); };
}

inline PJRT_NamedValue NamedValue(std::string_view name, PJRT_NamedValue_Type type) {
  return {.struct_size = PJRT_NamedValue_STRUCT_SIZE,
          .name = name.data(),
          .name_size = name.size(),
          .type = type,
          .value_size = 1};
}

}  // namespace ferry::pjrt

#endif  // FERRY_INTEGRATIONS_PJRT_ENTRY_H_
