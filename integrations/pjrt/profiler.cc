#include "integrations/pjrt/profiler.h"

#include <xla/pjrt/c/pjrt_c_api_profiler_extension.h>

#include <atomic>
#include <cstring>
#include <map>
#include <mutex>
#include <set>

#include <absl/strings/str_join.h>
#include <absl/time/clock.h>

#include "integrations/pjrt/xplane.pb.h"

namespace ferry::pjrt {
namespace {

// Of one trace. More would be gigabytes, which no viewer opens.
constexpr int64_t kMaxMarks = 4'000'000;

// When each step of one run began.
class Timeline final : public RunObserver {
 public:
  struct Mark {
    int64_t step, nanoseconds;
  };

  Timeline(std::shared_ptr<Program> program, PJRT_DeviceDescription device, std::shared_ptr<std::atomic<int64_t>> room)
      : program_(std::move(program)), device_(std::move(device)), room_(std::move(room)) {}

  void StepBegins(int64_t step) override {
    const int64_t now = absl::GetCurrentTimeNanos();
    const std::lock_guard lock(mutex_);
    if (--*room_ >= 0) marks_.push_back({step, now});
  }
  void TaskBegins(int /*thread*/) override {}
  void TaskEnds(int /*thread*/) override {}

  const Program& program() const { return *program_; }
  const PJRT_DeviceDescription& device() const { return device_; }
  // The run may still be going.
  std::vector<Mark> TakeMarks() {
    const std::lock_guard lock(mutex_);
    return std::exchange(marks_, {});
  }

 private:
  const std::shared_ptr<Program> program_;
  const PJRT_DeviceDescription device_;
  const std::shared_ptr<std::atomic<int64_t>> room_;
  std::mutex mutex_;
  std::vector<Mark> marks_;
};

// Numbers the names of a plane's events, or those of its stats.
class Names {
 public:
  explicit Names(google::protobuf::Map<int64_t, xplane::Name>& table) : table_(table) {}

  int64_t IdOf(const std::string& text) {
    const auto [entry, is_new] = ids_.try_emplace(text, ids_.size() + 1);
    if (is_new) {
      table_[entry->second].set_id(entry->second);
      table_[entry->second].set_text(text);
    }
    return entry->second;
  }

 private:
  google::protobuf::Map<int64_t, xplane::Name>& table_;
  std::map<std::string, int64_t> ids_;
};

// A line for each device. The names of the stats are those that XProf knows.
class PlaneWriter {
 public:
  PlaneWriter(xplane::Plane& plane, int64_t start)
      : plane_(plane), start_(start), events_(*plane.mutable_event_names()), stats_(*plane.mutable_stat_names()) {
    plane.set_name("/device:CUSTOM:0");  // Viewers show only the planes whose prefixes they know
  }

  void Add(Timeline& run, int64_t run_id) {
    const std::vector<Timeline::Mark> marks = run.TakeMarks();
    if (marks.empty()) return;
    const auto add = [&](const std::string& name, int64_t from, int64_t to) -> xplane::Event& {
      xplane::Event& event = *LineOf(run.device()).add_events();
      event.set_name_id(events_.IdOf(name));
      event.set_offset_picoseconds((from - start_) * 1000);
      event.set_picoseconds((to - from) * 1000);
      AddText(event, "hlo_module", run.program().name);
      AddStat(event, "run_id").set_number(run_id);
      AddStat(event, "device_ordinal").set_number(run.device().id);
      return event;
    };
    xplane::Event& whole = add(run.program().name, marks.front().nanoseconds, marks.back().nanoseconds);
    const auto& steps = run.program().file.executable().steps();
    std::vector<bool> is_timed(steps.size());
    for (size_t i = 0; i + 1 < marks.size(); ++i) {
      if (marks[i].step < 0 || marks[i].step >= steps.size()) continue;
      is_timed[marks[i].step] = true;
      const proto::Step& step = steps[static_cast<int>(marks[i].step)];
      xplane::Event& event =
          add(step.op_name().empty() ? step.what() : step.op_name(), marks[i].nanoseconds, marks[i + 1].nanoseconds);
      AddText(event, "hlo_op", step.what());
      AddText(event, "source", step.place());
      AddText(event, "scopes", absl::StrJoin(step.scopes(), "\n"));
    }
    // Too short to be timed, or not reached.
    std::set<absl::string_view> untimed;
    for (int i = 0; i < steps.size(); ++i) {
      if (!is_timed[i]) untimed.insert(steps[i].scopes().begin(), steps[i].scopes().end());
    }
    AddText(whole, "untimed_scopes", absl::StrJoin(untimed, "\n"));
  }

 private:
  xplane::Line& LineOf(const PJRT_DeviceDescription& device) {
    xplane::Line*& line = lines_[device.text];
    if (line) return *line;
    line = plane_.add_lines();
    constexpr int64_t kPastThreadIds = 1 << 30;
    line->set_id(kPastThreadIds + plane_.lines_size());
    line->set_name("Ferry " + device.text);
    line->set_start_nanoseconds(start_);
    return *line;
  }

  xplane::Stat& AddStat(xplane::Event& event, const std::string& name) {
    xplane::Stat& stat = *event.add_stats();
    stat.set_name_id(stats_.IdOf(name));
    return stat;
  }

  void AddText(xplane::Event& event, const std::string& name, const std::string& text) {
    if (!text.empty()) AddStat(event, name).set_text_id(stats_.IdOf(text));
  }

  xplane::Plane& plane_;
  const int64_t start_;
  Names events_, stats_;
  std::map<std::string, xplane::Line*> lines_;
};

std::mutex trace_mutex;  // For what `active` points to
std::atomic<PLUGIN_Profiler*> active = nullptr;

}  // namespace
}  // namespace ferry::pjrt

struct PLUGIN_Profiler {
  int64_t start = 0;
  std::shared_ptr<std::atomic<int64_t>> room = std::make_shared<std::atomic<int64_t>>(ferry::pjrt::kMaxMarks);
  std::vector<std::shared_ptr<ferry::pjrt::Timeline>> runs;
  std::string space;
};

namespace ferry::pjrt {
namespace {

void Stop(PLUGIN_Profiler& profiler) {
  const std::lock_guard lock(trace_mutex);
  if (active != &profiler) return;
  active = nullptr;
  if (profiler.runs.empty()) return;
  xplane::Space space;
  if (profiler.room->exchange(0) < 0) space.add_warnings("Ferry's events end early, because there were too many");
  PlaneWriter writer(*space.add_planes(), profiler.start);
  for (int64_t id = 0; const std::shared_ptr<Timeline>& run : std::exchange(profiler.runs, {})) writer.Add(*run, ++id);
  profiler.space = space.SerializeAsString();
}

// None of these fails, so no error is ever made.
template <typename Args, typename Body>
void DefineStep(PLUGIN_Profiler_Error* (*&entry)(Args*), Body) {
  entry = [](Args* args) -> PLUGIN_Profiler_Error* { return Body()(*args), nullptr; };
}

PLUGIN_Profiler_Api MakeApi() {
  PLUGIN_Profiler_Api api = {PLUGIN_Profiler_Api_STRUCT_SIZE};
  DefineStep(api.create, [](auto& args) { args.profiler = new PLUGIN_Profiler; });
  DefineStep(api.start, [](auto& args) {
    const std::lock_guard lock(trace_mutex);
    args.profiler->start = absl::GetCurrentTimeNanos();
    active = args.profiler;
  });
  DefineStep(api.stop, [](auto& args) { Stop(*args.profiler); });
  DefineStep(api.collect_data, [](auto& args) {
    std::string& space = args.profiler->space;
    if (args.buffer) return static_cast<void>(std::memmove(args.buffer, space.data(), space.size()));
    args.buffer = reinterpret_cast<uint8_t*>(space.data());
    args.buffer_size_in_bytes = space.size();
  });
  DefineStep(api.destroy, [](auto& args) {
    Stop(*args.profiler);
    delete args.profiler;
  });
  return api;
}

}  // namespace

std::shared_ptr<RunObserver> ObserveRun(const std::shared_ptr<Program>& program, const PJRT_DeviceDescription& device) {
  if (!active) return nullptr;
  const std::lock_guard lock(trace_mutex);
  PLUGIN_Profiler* profiler = active;
  if (!profiler || *profiler->room < 0) return nullptr;
  return profiler->runs.emplace_back(std::make_shared<Timeline>(program, device, profiler->room));
}

PJRT_Extension_Base* ProfilerExtension() {
  static PLUGIN_Profiler_Api api = MakeApi();
  static PJRT_Profiler_Extension extension = {
      {PJRT_Profiler_Extension_STRUCT_SIZE, PJRT_Extension_Type_Profiler, nullptr}, &api};
  return &extension.base;
}

}  // namespace ferry::pjrt
