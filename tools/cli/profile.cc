#include "tools/cli/profile.h"

#include <algorithm>

#include <absl/strings/str_format.h>
#include <llvm/ADT/STLExtras.h>

namespace ferry::cli {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kMaxRowsShown = 40;
constexpr double kGiga = 1e9;

std::string Rate(double amount, double seconds) {
  return amount > 0 && seconds > 0 ? absl::StrFormat("%.1f", amount / seconds / kGiga) : "";
}

double SpeedUp(const Estimates& estimates, size_t number) {
  return estimates[number].on_cores > 0 ? estimates[0].on_cores / estimates[number].on_cores : 1;
}

Profile::Row SumOf(std::span<const Profile::Row> rows) {
  Profile::Row sum;
  for (const Profile::Row& row : rows) {
    sum.seconds += row.seconds;
    for (auto [total, part] : llvm::zip(sum.estimates, row.estimates))
      total = {total.on_cores + part.on_cores, total.critical_path + part.critical_path};
  }
  return sum;
}

llvm::json::Value ToJson(const Estimates& estimates) {
  llvm::json::Object speed_ups;
  for (size_t i = 1; i < kEstimatedCores.size(); ++i)
    speed_ups[std::to_string(kEstimatedCores[i])] = SpeedUp(estimates, i);
  return llvm::json::Object{{"work_seconds", estimates.front().on_cores},
                            {"critical_path_seconds", estimates.back().critical_path},
                            {"speed_ups", std::move(speed_ups)}};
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

Profile StepTimer::Summarize(const MachineLimits& limits, std::span<const WorkMeter> meters) const {
  const auto estimates_of = [&](size_t row) {
    Estimates estimates;
    std::ranges::transform(meters, estimates.begin(), [&](const WorkMeter& meter) { return meter.steps()[row]; });
    return estimates;
  };
  Profile profile{.phases = report_.phases, .limits = limits};
  profile.rows.push_back({.what = "loops, inlined kernels and the call",
                          .seconds = rows_[0].seconds / runs_,
                          .calls = 1,
                          .estimates = estimates_of(0)});
  for (size_t i = 0; i < report_.steps.size(); ++i) {
    const Report::Step& step = report_.steps[i];
    const double calls = rows_[i + 1].calls / runs_;
    if (calls == 0) continue;
    profile.rows.push_back({step.what, step.place, rows_[i + 1].seconds / runs_, calls,
                            Cost{step.cost.flops * calls, step.cost.bytes * calls}, estimates_of(i + 1)});
  }
  std::ranges::sort(profile.rows, std::greater(), &Profile::Row::seconds);
  return profile;
}

std::string ToText(const Profile& profile) {
  std::string text = "\ncompiler";
  for (const Report::Phase& phase : profile.phases) {
    absl::StrAppend(&text, &phase == profile.phases.data() ? " " : ", ", phase.name, " ", FormatSeconds(phase.seconds));
  }
  const Profile::Row total = SumOf(profile.rows);
  absl::StrAppend(&text, "\nestimate ", FormatSeconds(total.estimates.front().on_cores),
                  " of work and a critical path of ", FormatSeconds(total.estimates.back().critical_path), " allow");
  for (size_t i = 1; i < kEstimatedCores.size(); ++i)
    absl::StrAppendFormat(&text, "%s %.1fx on %d", i > 1 ? "," : "", SpeedUp(total.estimates, i), kEstimatedCores[i]);
  text += " cores, if forks and memory held nothing up\n\n";
  constexpr char kColumns[] = "%6s %10s %8s %8s %7s %10s %10s %6s %6s  %s\n";
  static_assert(kEstimatedCores[2] == 16 && kEstimatedCores[3] == 64);
  absl::StrAppendFormat(&text, kColumns, "share", "ms", "calls", "GFLOP/s", "GB/s", "work, ms", "path, ms", "on 16",
                        "on 64", "step");
  absl::StrAppendFormat(&text, kColumns, "", "", "", Rate(profile.limits.flops_per_second, 1),
                        Rate(profile.limits.bytes_per_second, 1), "", "", "", "",
                        "this machine's limits, in f32 and from main memory");
  const auto milliseconds = [](double seconds) { return absl::StrFormat("%.4f", 1e3 * seconds); };
  auto append = [&](const Profile::Row& row, const std::string& calls) {
    absl::StrAppendFormat(
        &text, kColumns, absl::StrFormat("%.1f%%", 100 * row.seconds / total.seconds), milliseconds(row.seconds), calls,
        Rate(row.cost.flops, row.seconds), Rate(row.cost.bytes, row.seconds),
        milliseconds(row.estimates.front().on_cores), milliseconds(row.estimates.back().critical_path),
        absl::StrFormat("%.1fx", SpeedUp(row.estimates, 2)), absl::StrFormat("%.1fx", SpeedUp(row.estimates, 3)),
        row.what + (row.place.empty() ? "" : "  ") + row.place);
  };
  const std::span rows = profile.rows;
  for (const Profile::Row& row : rows.first(std::min(rows.size(), kMaxRowsShown)))
    append(row, absl::StrFormat("%.0f", row.calls));
  if (rows.size() > kMaxRowsShown) {
    Profile::Row hidden = SumOf(rows.subspan(kMaxRowsShown));
    hidden.what = absl::StrCat(rows.size() - kMaxRowsShown, " more, which --json lists");
    append(hidden, "");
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
                                       {"bytes", row.cost.bytes},
                                       {"estimate", ToJson(row.estimates)}});
  }
  llvm::json::Object phases;
  for (const Report::Phase& phase : profile.phases) phases[phase.name] = phase.seconds;
  return llvm::json::Object{{"steps", std::move(steps)},
                            {"estimate", ToJson(SumOf(profile.rows).estimates)},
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
