#include "compiler/report/launches.h"

#include <absl/strings/str_format.h>

namespace ferry {
namespace {

using proto::cuda::Command;

struct Listing {
  void Add(const proto::cuda::Sequence& sequence, int depth) {
    for (const Command& command : sequence.commands()) {
      absl::StrAppendFormat(&lines, "%*s%s%s%s\n", 2 * depth, "", Count(command), command.label().empty() ? "" : ": ",
                            command.label());
      if (command.has_loop()) {
        Add(command.loop().condition(), depth + 1);
        Add(command.loop().body(), depth + 1);
      }
      for (const proto::cuda::Sequence& branch : command.choice().branches()) Add(branch, depth + 1);
    }
  }

  // Returns what it is.
  std::string Count(const Command& command) {
    if (command.has_launch() || command.has_cooperative_launch()) {
      ++kernels;
      const proto::cuda::Launch& launch = command.has_launch() ? command.launch() : command.cooperative_launch();
      return absl::StrFormat("%s %d blocks", command.has_launch() ? "kernel of" : "persistent kernel of up to",
                             launch.grid(0));
    }
    if (command.has_loop() || command.has_choice()) return command.has_loop() ? "loop" : "branches";
    if (command.has_exchange() || command.has_collective()) return "exchange";
    if (command.has_copy() || command.has_fill()) return ++copies, command.has_copy() ? "copy" : "fill";
    return ++library_calls, "library call";
  }

  std::string lines;
  int64_t kernels = 0, library_calls = 0, copies = 0;
};

}  // namespace

std::string DescribeLaunches(const proto::Executable& executable) {
  Listing listing;
  listing.Add(executable.cuda().main(), 1);
  return absl::StrFormat(
      "  %d of kernels, %d of library calls, %d of copies and fills, with a loop's commands counted once\n"
      "  %.0f bytes read and written in one run\n%s",
      listing.kernels, listing.library_calls, listing.copies, executable.cost().bytes(), listing.lines);
}

}  // namespace ferry
