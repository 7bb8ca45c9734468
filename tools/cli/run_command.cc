// `ferry run`: runs a program once, and saves or prints its results.

#include <memory>

#include "tools/cli/command.h"
#include "tools/cli/process.h"
#include "tools/cli/session.h"

namespace ferry::cli {
namespace {

absl::Status Run(const SessionOptions& options) {
  FERRY_ASSIGN_OR_RETURN(const std::unique_ptr<Session> session, Session::Open(options));
  FERRY_ASSIGN_OR_RETURN(const std::vector<Tensor> results, session->RunAndSave(Sends::kCollectOrPrint));
  if (!options.output.empty()) return absl::OkStatus();
  for (size_t i = 0; const Tensor& result : results) {
    const std::string& name = session->signature().results[i].name;
    FERRY_RETURN_IF_ERROR(Print(FormatTensor(name.empty() ? absl::StrCat("result ", i) : name, result)));
    i += result.shape().is_text() ? 2 : 1;
  }
  return absl::OkStatus();
}

}  // namespace

Command RunCommand() {
  const auto options = std::make_shared<SessionOptions>();
  Command command{"run", "Compile a program and run it", options->Describe(), [options] { return Run(*options); }};
  command.options.push_back({"--cache-dir", "DIR",
                             "Keep compiled programs here (default: FERRY_CACHE_DIR, else nowhere)",
                             StoreIn(options->cache_dir.emplace())});
  return command;
}

}  // namespace ferry::cli
