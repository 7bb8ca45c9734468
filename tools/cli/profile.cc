#include "tools/cli/profile.h"

#include <algorithm>

#include <absl/strings/str_format.h>

namespace ferry::cli {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kMaxRowsShown = 40;
constexpr double kGiga = 1e9;

std::string Rate(double amount, double seconds) {
  return amount > 0 && seconds > 0 ? absl::StrFormat("%.1f", amount / seconds / kGiga) : "";
}

}  // namespace

void StepTimer::RunBegins() {
  ++runs_;
  since_ = Clock::now();
}

void StepTimer::StepBegins(int64_t step) {
  const Clock::time_point start = std::exchange(since_, Clock::now());
  rows_[current_].seconds += std::chrono::duration<double>(since_ - start).count();
  current_ = step + 1;
  ++rows_[current_].calls;
}

Profile StepTimer::Summarize(const MachineLimits& limits) const {
  Profile profile{.phases = report_.phases, .limits = limits};
  profile.rows.push_back(
      {.what = "loops, inlined kernels and the call", .seconds = rows_[0].seconds / runs_, .calls = 1});
  for (size_t i = 0; i < report_.steps.size(); ++i) {
    const Report::Step& step = report_.steps[i];
    const double calls = rows_[i + 1].calls / runs_;
    if (calls == 0) continue;
    profile.rows.push_back({step.what, step.place, rows_[i + 1].seconds / runs_, calls,
                            Cost{step.cost.flops * calls, step.cost.bytes * calls}});
  }
  std::ranges::sort(profile.rows, std::greater(), &Profile::Row::seconds);
  return profile;
}

std::string ToText(const Profile& profile) {
  std::string text = "\ncompiler";
  for (const Report::Phase& phase : profile.phases) {
    absl::StrAppend(&text, &phase == profile.phases.data() ? " " : ", ", phase.name, " ", FormatSeconds(phase.seconds));
  }
  double total = 0, hidden = 0;
  for (const Profile::Row& row : profile.rows) total += row.seconds;
  constexpr char kColumns[] = "%6s %10s %8s %8s %7s  %s\n";
  text += "\n\n";
  absl::StrAppendFormat(&text, kColumns, "share", "ms", "calls", "GFLOP/s", "GB/s", "step");
  absl::StrAppendFormat(&text, kColumns, "", "", "", Rate(profile.limits.flops_per_second, 1),
                        Rate(profile.limits.bytes_per_second, 1), "this machine's limits, in f32 and from main memory");
  auto append = [&](const Profile::Row& row, const std::string& calls) {
    absl::StrAppendFormat(&text, kColumns, absl::StrFormat("%.1f%%", 100 * row.seconds / total),
                          absl::StrFormat("%.4f", 1e3 * row.seconds), calls, Rate(row.cost.flops, row.seconds),
                          Rate(row.cost.bytes, row.seconds), row.what + (row.place.empty() ? "" : "  ") + row.place);
  };
  for (size_t i = 0; i < profile.rows.size(); ++i) {
    if (i < kMaxRowsShown) {
      append(profile.rows[i], absl::StrFormat("%.0f", profile.rows[i].calls));
    } else {
      hidden += profile.rows[i].seconds;
    }
  }
  if (profile.rows.size() > kMaxRowsShown) {
    append({.what = absl::StrCat(profile.rows.size() - kMaxRowsShown, " more, which --json lists"), .seconds = hidden},
           "");
  }
  return text;
}

llvm::json::Value ToJson(const Profile& profile) {
  llvm::json::Array steps;
  for (const Profile::Row& row : profile.rows) {
    steps.push_back(llvm::json::Object{{"step", llvm::json::fixUTF8(row.what)},
                                       {"place", llvm::json::fixUTF8(row.place)},
                                       {"seconds", row.seconds},
                                       {"calls", row.calls},
                                       {"flops", row.cost.flops},
                                       {"bytes", row.cost.bytes}});
  }
  llvm::json::Object phases;
  for (const Report::Phase& phase : profile.phases) phases[phase.name] = phase.seconds;
  return llvm::json::Object{{"steps", std::move(steps)},
                            {"compile_seconds", std::move(phases)},
                            {"peak_flops_per_second", profile.limits.flops_per_second},
                            {"peak_bytes_per_second", profile.limits.bytes_per_second}};
}

std::string FormatSeconds(double seconds) {
  constexpr const char* kUnits[] = {"s", "ms", "µs", "ns"};
  size_t unit = 0;
  for (; seconds < 1 && unit + 1 < std::size(kUnits); ++unit) seconds *= 1000;
  return absl::StrFormat("%.4g %s", seconds, kUnits[unit]);
}

}  // namespace ferry::cli
