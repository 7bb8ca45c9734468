#include "compiler/aot/header.h"

#include <map>
#include <set>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include "compiler/aot/embedded.h"

namespace ferry::aot {
namespace {

constexpr char kTemplate[] = R"(// $name: the function $entry, compiled by Ferry for $cpu on $triple.
// The library needs libc, libm and pthreads. Its functions may be called from any number of threads at once.

#ifndef $name_FERRY_H_
#define $name_FERRY_H_

$common
// ---- Inputs: the place of each in `inputs`, and its size ----

#define $NAME_INPUT_COUNT $input_count
$inputs
// ---- Outputs: the place of each in `outputs`, and its size ----

#define $NAME_OUTPUT_COUNT $output_count
$outputs$channels
// ---- The same as tables, each of which ends with a null name ----

static const int64_t $name_shapes[] = {$shapes0};
static const ferry_run_array $name_inputs[] = {
$input_rows    {NULL, NULL, 0, NULL, 0}};
static const ferry_run_array $name_outputs[] = {
$output_rows    {NULL, NULL, 0, NULL, 0}};

// ---- Functions ----

// What ferry_run_options.scratch must hold for that many threads, which are at least one.
#define $NAME_SCRATCH_BYTES(threads) ((size_t)$fixed_bytes + (size_t)$thread_bytes * (size_t)(threads))

#ifdef __cplusplus
extern "C" {
#endif

// Computes the outputs from the inputs. `options` may be null. Returns zero, or another of FERRY_RUN_*.
int $name_run(const void* const* inputs, void* const* outputs, const ferry_run_options* options);

// A sentence about what $name_run returned.
const char* $name_error(int code);

// As the macro. Zero threads stands for the default number.
size_t $name_scratch_bytes(int threads);

// This library's own threads, as a ferry_run_options.parallel_for that other libraries can share. It ignores `pool`.
void $name_parallel_for(void* pool, ferry_run_task task, void* job, int count);

#ifdef __cplusplus
}
#endif

#endif  // $name_FERRY_H_
)";

// A C string, which also serves in a comment. A question mark could begin a trigraph.
std::string Quoted(const std::string& text) {
  return absl::StrCat("\"", absl::StrReplaceAll(absl::CEscape(text), {{"\\'", "'"}, {"?", "\\?"}}), "\"");
}

std::string CTypeOf(ElementType type) {
  const ElementInfo& info = Info(type);
  const int part_bits = 8 * info.part_bytes();
  const std::string real = part_bits == 32 ? "float" : "double";
  if (info.kind == ElementKind::kBool) return "uint8_t, 0 or 1";
  if (info.kind == ElementKind::kComplex) return "pairs of " + CTypeOf(PartOf(type)) + ", the real part first";
  if (info.bits < 8) return "the low bits of uint8_t";
  if (info.kind != ElementKind::kFloat) {
    return absl::StrCat(info.kind == ElementKind::kSigned ? "int" : "uint", part_bits, "_t");
  }
  return part_bits >= 32 ? real : absl::StrCat("the bits of uint", part_bits, "_t");
}

std::string Describe(const Shape& shape) { return absl::StrCat(shape.ToString(), ", as ", CTypeOf(shape.type())); }

// "params['dense']" gives PARAMS_DENSE.
std::string WordsOf(std::string name) {
  for (char& c : name) c = absl::ascii_isalnum(c) ? absl::ascii_toupper(c) : ' ';
  return absl::StrJoin(absl::StrSplit(name, ' ', absl::SkipEmpty()), "_");
}

// A tensor's macros take its name, unless that could be mistaken for another macro. Then they take its number.
std::vector<std::string> LabelsOf(const std::vector<TensorSpec>& tensors) {
  std::map<std::string, int> uses = {{"COUNT", 1}};
  std::vector<std::string> labels;
  for (const TensorSpec& tensor : tensors) {
    labels.push_back(WordsOf(tensor.name));
    for (const char* suffix : {"", "_ELEMENTS", "_BYTES"}) ++uses[labels.back() + suffix];
  }
  for (size_t number = 0; std::string& label : labels) {
    if (label.empty() || absl::ascii_isdigit(label[0]) || uses[label] > 1) label = std::to_string(number);
    ++number;
  }
  return labels;
}

struct Listing {
  std::string macros, rows;
};

class Lister {
 public:
  explicit Lister(std::string name) : name_(std::move(name)) {}

  Listing List(const char* role, const std::vector<TensorSpec>& tensors) {
    Listing listing;
    const std::vector<std::string> labels = LabelsOf(tensors);
    for (size_t number = 0; const auto& [shape, name, donated, aliased_parameter] : tensors) {
      const std::string define = absl::StrCat("#define ", absl::AsciiStrToUpper(name_), role, labels[number]);
      absl::StrAppend(&listing.macros, "\n// ", name.empty() ? "" : Quoted(name) + ": ", Describe(shape), "\n");
      if (aliased_parameter >= 0) {
        absl::StrAppend(&listing.macros, "// It may have the address of input ", aliased_parameter,
                        ", which is then updated in place.\n");
      }
      absl::StrAppend(&listing.macros, define, " ", number++, "\n", define, "_ELEMENTS ", shape.element_count(), "\n",
                      define, "_BYTES ", shape.byte_size(), "\n");
      absl::StrAppend(&listing.rows, "    {", Quoted(name), ", \"", Info(shape.type()).name, "\", ", shape.rank(), ", ",
                      name_, "_shapes + ", dimension_count_, ", ", shape.byte_size(), "},\n");
      for (const int64_t size : shape.dims()) absl::StrAppend(&shapes_, size, ", ");
      dimension_count_ += shape.rank();
    }
    return listing;
  }

  const std::string& shapes() const { return shapes_; }

 private:
  std::string name_, shapes_;
  int dimension_count_ = 0;
};

std::string ListChannels(const std::vector<Transfer>& transfers) {
  if (transfers.empty()) return "";
  std::string text = "\n// ---- Channels: each needs its callback in ferry_run_options.channels ----\n";
  std::set<std::string> listed;
  for (const Transfer& transfer : transfers) {
    std::string entry = absl::StrCat("\n// ", Quoted(ChannelName(transfer)), ": ",
                                     transfer.direction == Direction::kToHost ? "on_send reads" : "on_recv fills",
                                     transfer.values.empty() ? " no values\n" : "\n");
    for (size_t number = 0; const TensorSpec& value : transfer.values) {
      absl::StrAppend(&entry, "//   values[", number++, "]: ", Describe(value.shape), "\n");
    }
    if (listed.insert(entry).second) text += entry;
  }
  return text;
}

}  // namespace

bool IsGeneratedHeader(std::string_view text) { return text.find(", compiled by Ferry for ") != text.npos; }

std::string ChannelName(const Transfer& transfer) {
  return transfer.channel_name.empty() ? std::to_string(transfer.channel) : transfer.channel_name;
}

std::string WriteHeader(const std::string& name, const Signature& signature, standalone::Scratch scratch,
                        const proto::CpuCode& code) {
  Lister lister(name);
  const Listing inputs = lister.List("_INPUT_", signature.parameters);
  const Listing outputs = lister.List("_OUTPUT_", signature.results);
  return absl::StrReplaceAll(kTemplate, {{"$name", name},
                                         {"$NAME", absl::AsciiStrToUpper(name)},
                                         {"$entry", Quoted(signature.entry)},
                                         {"$cpu", code.cpu()},
                                         {"$triple", code.triple()},
                                         {"$common", std::string(RunOptionsHeader())},
                                         {"$input_count", std::to_string(signature.parameters.size())},
                                         {"$output_count", std::to_string(signature.results.size())},
                                         {"$inputs", inputs.macros},
                                         {"$outputs", outputs.macros},
                                         {"$channels", ListChannels(signature.transfers)},
                                         {"$shapes", lister.shapes()},
                                         {"$input_rows", inputs.rows},
                                         {"$output_rows", outputs.rows},
                                         {"$fixed_bytes", std::to_string(scratch.BytesFor(0))},
                                         {"$thread_bytes", std::to_string(scratch.thread_bytes)}});
}

}  // namespace ferry::aot
