#include "tools/cli/derivative_flags.h"

#include <absl/strings/str_split.h>

#include "runtime/os/status.h"

namespace ferry::cli {

void AddDerivativeFlags(std::vector<Option>& list, proto::CompileOptions& options) {
  using proto::Derivatives;
  const auto names = [&options](std::string* (Derivatives::*add)()) {
    return [&options, add](const std::string& text) {
      for (const absl::string_view name : absl::StrSplit(text, ',')) {
        if (name.empty())
          return InvalidArgument("expected names or numbers with commas between them, not '", text, "'");
        *(options.mutable_derivatives()->*add)() = std::string(name);
      }
      return absl::OkStatus();
    };
  };
  const auto count = [&options](void (Derivatives::*set)(int64_t), int64_t unit) {
    return [&options, set, unit](const std::string& text) {
      int number = 0;
      FERRY_RETURN_IF_ERROR(StoreCount(number)(text));
      (options.mutable_derivatives()->*set)(number * unit);
      return absl::OkStatus();
    };
  };
  list.insert(list.end(),
              {{"--gradient", "A,B",
                "Follow the first result, a scalar, with its gradients by the inputs of these names or numbers",
                names(&Derivatives::add_gradient)},
               {"--tangent", "A,B",
                "Take a direction for each of these inputs, and also give each result's derivative along it",
                names(&Derivatives::add_tangent)},
               {"--max-trips", "N", "For --gradient, the trips that a loop of unknown length keeps memory for",
                count(&Derivatives::set_max_trips, 1)},
               {"--gradient-memory", "MIB",
                "What a loop may save for --gradient, before it computes again instead (default: 1024)",
                count(&Derivatives::set_memory_bytes, 1 << 20)}});
}

}  // namespace ferry::cli
