// Calls into NVIDIA's shared libraries, which are loaded on first use. Signatures and symbol versions come from their
// headers, and a failure becomes a status that names the function.

#ifndef FERRY_RUNTIME_CUDA_DRIVER_SHARED_LIBRARY_H_
#define FERRY_RUNTIME_CUDA_DRIVER_SHARED_LIBRARY_H_

#include <memory>
#include <span>
#include <string>
#include <type_traits>

#include <absl/status/statusor.h>

#include "runtime/os/status.h"

namespace ferry::cuda {

// Specialized for each library's type of error code. Zero is success in all of them.
template <typename Code>
absl::Status ErrorOf(Code code);

template <typename Signature>
struct Function;

template <typename Code, typename... Arguments>
struct Function<Code(Arguments...)> {
  absl::Status operator()(Arguments... arguments) const {
    const Code code = pointer(arguments...);
    const absl::Status status = code == Code{} ? absl::OkStatus() : ErrorOf(code);
    return status.ok() ? status : ErrorAt(name, status);
  }

  const char* name = nullptr;
  Code (*pointer)(Arguments...) = nullptr;
};

// It stays loaded for the life of the process.
class SharedLibrary {
 public:
  // Takes the first of `sonames` that it finds. `title` and `remedy` are for messages.
  SharedLibrary(std::string title, std::span<const char* const> sonames, const std::string& remedy = "");

  template <typename Signature>
  void Bind(const char* symbol, Function<Signature>& function) {
    function = {symbol, reinterpret_cast<Signature*>(Find(symbol))};
  }

  // The first failure.
  const absl::Status& status() const { return status_; }
  // Which file it is, or why there is none.
  std::string Describe() const;

 private:
  void* Find(const char* symbol);

  const std::string title_;
  void* handle_ = nullptr;
  absl::Status status_;
};

// The members of a table of functions; LIST(X) applies X to each name. A header may define a name as a macro for its
// current version, as cuMemAlloc is for cuMemAlloc_v2, so the name is expanded before it is quoted.
#define FERRY_FUNCTION_TABLE(LIST) \
  LIST(FERRY_DECLARE_FUNCTION)     \
  void Bind(SharedLibrary& library) { LIST(FERRY_BIND_FUNCTION) }
#define FERRY_DECLARE_FUNCTION(name) Function<decltype(::name)> name;  // NOLINT(bugprone-macro-parentheses)
#define FERRY_BIND_FUNCTION(name) library.Bind(FERRY_QUOTE(name), name);
#define FERRY_QUOTE(name) #name

// Opens `Table::Open()` once.
template <typename Table>
const std::pair<SharedLibrary, Table>& OpenOnce() {
  static const auto& opened = *[] {
    auto* both = new std::pair(Table::Open(), Table());
    both->second.Bind(both->first);
    return both;
  }();
  return opened;
}

template <typename Table>
absl::StatusOr<const Table*> Load() {
  const auto& [library, table] = OpenOnce<Table>();
  if (!library.status().ok()) return library.status();
  return &table;
}

template <typename Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

// Calls `create(&handle, arguments...)`. The handle's context must be current when its last owner lets go.
template <typename Create, typename Code, typename Handle, typename... Arguments>
absl::StatusOr<Owned<Handle>> CreateOwned(const Create& create, const Function<Code(Handle)>& destroy,
                                          Arguments... arguments) {
  Handle handle = nullptr;
  FERRY_RETURN_IF_ERROR(create(&handle, arguments...));
  return Owned<Handle>(handle, destroy.pointer);
}

}  // namespace ferry::cuda

#endif  // FERRY_RUNTIME_CUDA_DRIVER_SHARED_LIBRARY_H_
