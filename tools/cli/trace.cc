#include "tools/cli/trace.h"

#include <llvm/Support/JSON.h>

#include "runtime/os/host_limits.h"

namespace ferry::cli {
namespace {

// A long loop would otherwise make a file that no viewer opens.
constexpr size_t kMaxSteps = 100'000;
// The tracks of the threads follow these.
enum Track : uint8_t { kSteps, kTransfers, kFirstThread };

}  // namespace

Trace::Trace(const Report& report) : report_(report), tasks_(kMaxThreads) {}

void Trace::StepBegins(int64_t step) {
  const Clock::time_point now = Clock::now();
  if (current_ >= 0) steps_.back().end = now;
  current_ = steps_.size() < kMaxSteps ? step : -1;
  if (current_ >= 0) steps_.push_back({step, now, now});
}

void Trace::TaskBegins(int thread) {
  if (current_ >= 0) tasks_[thread].push_back({current_, Clock::now(), {}});
}

void Trace::TaskEnds(int thread) {
  if (current_ >= 0) tasks_[thread].back().end = Clock::now();
}

std::string Trace::Finish() const {
  std::string text;
  llvm::raw_string_ostream out(text);
  llvm::json::OStream json(out);
  auto microseconds = [](Clock::duration time) { return std::chrono::duration<double, std::micro>(time).count(); };
  auto name_track = [&](size_t track, const std::string& name) {
    json.value(llvm::json::Object{{"ph", "M"},
                                  {"name", "thread_name"},
                                  {"pid", 1},
                                  {"tid", track},
                                  {"args", llvm::json::Object{{"name", name}}}});
  };
  auto write = [&](const Slice& slice, size_t track) {
    const Report::Step& step = report_.steps[slice.step];
    json.value(llvm::json::Object{{"ph", "X"},
                                  {"name", llvm::json::fixUTF8(step.what)},
                                  {"pid", 1},
                                  {"tid", track},
                                  {"ts", microseconds(slice.start - origin_)},
                                  {"dur", microseconds(slice.end - slice.start)},
                                  {"args", llvm::json::Object{{"place", llvm::json::fixUTF8(step.place)},
                                                              {"flops", step.cost.flops},
                                                              {"bytes", step.cost.bytes}}}});
  };
  json.object([&] {
    json.attribute("displayTimeUnit", "ns");
    json.attributeArray("traceEvents", [&] {
      name_track(kSteps, "steps");
      name_track(kTransfers, "transfers");
      for (const Slice& slice : steps_) write(slice, report_.steps[slice.step].is_transfer ? kTransfers : kSteps);
      for (size_t thread = 0; thread < tasks_.size(); ++thread) {
        if (!tasks_[thread].empty()) name_track(kFirstThread + thread, "thread " + std::to_string(thread));
        for (const Slice& slice : tasks_[thread]) write(slice, kFirstThread + thread);
      }
    });
  });
  return text;
}

}  // namespace ferry::cli
