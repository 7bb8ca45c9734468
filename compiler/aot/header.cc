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
#include <nlohmann/json.hpp>

#include "compiler/aot/embedded.h"

namespace ferry::aot {
namespace {

constexpr char kTemplate[] = R"(// $name: the function $entry, compiled by Ferry for $cpu on $triple.
// The library needs libc, libm and pthreads. Its functions may be called from any number of threads at once.

#ifndef $name_FERRY_H_
#define $name_FERRY_H_

$common$sizes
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

// The sizes, inputs, outputs and channels as JSON, for hosts that cannot read this header.
const char* $name_signature(void);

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

std::string Describe(const TensorSpec& tensor, const std::vector<Size>& sizes) {
  if (tensor.dims.empty()) return Describe(tensor.shape);
  const auto spell = [&](std::string* text, const PaddedDim& dim) {
    *text += dim.size < 0 ? std::to_string(dim.bound) : Quoted(sizes[dim.size].name);
  };
  return absl::StrCat(Info(tensor.shape.type()).name, "[", absl::StrJoin(tensor.dims, ",", spell), "], as ",
                      CTypeOf(tensor.shape.type()), ". The counts are those at the bounds");
}

// "params['dense']" gives PARAMS_DENSE.
std::string WordsOf(std::string name) {
  for (char& c : name) c = absl::ascii_isalnum(c) ? absl::ascii_toupper(c) : ' ';
  return absl::StrJoin(absl::StrSplit(name, ' ', absl::SkipEmpty()), "_");
}

// Macros take the name of their tensor or size, unless that could be mistaken for another. Then they take its number.
template <typename Named>
std::vector<std::string> LabelsOf(const std::vector<Named>& all, std::initializer_list<const char*> suffixes) {
  std::map<std::string, int> uses = {{"COUNT", 1}};
  std::vector<std::string> labels;
  for (const Named& each : all) {
    labels.push_back(WordsOf(each.name));
    for (const char* suffix : suffixes) ++uses[labels.back() + suffix];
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
  Lister(std::string name, const std::vector<Size>& sizes) : name_(std::move(name)), sizes_(sizes) {}

  Listing List(const char* role, const std::vector<TensorSpec>& tensors) {
    Listing listing;
    const std::vector<std::string> labels = LabelsOf(tensors, {"", "_ELEMENTS", "_BYTES"});
    for (size_t number = 0; const TensorSpec& tensor : tensors) {
      const Shape& shape = tensor.shape;
      const std::string& name = tensor.name;
      const int aliased_parameter = tensor.aliased_parameter;
      const std::string define = absl::StrCat("#define ", absl::AsciiStrToUpper(name_), role, labels[number]);
      absl::StrAppend(&listing.macros, "\n// ", name.empty() ? "" : Quoted(name) + ": ", Describe(tensor, sizes_),
                      "\n");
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
  const std::vector<Size>& sizes_;
  int dimension_count_ = 0;
};

std::string ListSizes(const std::string& name, const Signature& signature) {
  if (signature.sizes.empty()) return "";
  const std::string prefix = absl::StrCat("#define ", absl::AsciiStrToUpper(name), "_SIZE_");
  std::string text =
      absl::StrCat("\n// ---- Sizes: the place of each in ferry_run_options.sizes, and its bounds ----\n\n", prefix,
                   "COUNT ", signature.sizes.size(), "\n");
  const std::vector<std::string> labels = LabelsOf(signature.sizes, {"", "_MIN", "_MAX"});
  for (size_t number = 0; const auto& [own_name, min, max] : signature.sizes) {
    const std::string define = prefix + labels[number];
    absl::StrAppend(&text, "\n// ", Quoted(own_name), number < signature.given_sizes ? ": given" : ": set by the run",
                    "\n", define, " ", number, "\n", define, "_MIN ", min, "\n", define, "_MAX ", max, "\n");
    ++number;
  }
  return text;
}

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

std::string SignatureAsJson(const Signature& signature) {
  using Json = nlohmann::json;
  Json all = {{"sizes", Json::array()}, {"channels", Json::array()}};
  for (const auto& [name, min, max] : signature.sizes)
    all["sizes"].push_back({{"name", name}, {"min", min}, {"max", max}});
  const auto list = [&](const std::vector<TensorSpec>& tensors) {
    Json listed = Json::array();
    for (const TensorSpec& tensor : tensors) {
      Json shape = tensor.shape.dims();
      for (size_t i = 0; i < tensor.dims.size(); ++i) {
        if (tensor.dims[i].size >= 0) shape[i] = signature.sizes[tensor.dims[i].size].name;
      }
      listed.push_back({{"name", tensor.name}, {"type", Info(tensor.shape.type()).name}, {"shape", shape}});
    }
    return listed;
  };
  all["inputs"] = list(signature.parameters);
  all["outputs"] = list(signature.results);
  for (const Transfer& transfer : signature.transfers) {
    all["channels"].push_back({{"name", ChannelName(transfer)},
                               {"is_send", transfer.direction == Direction::kToHost},
                               {"values", list(transfer.values)}});
  }
  return all.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

std::string WriteHeader(const std::string& name, const Signature& signature, standalone::Scratch scratch,
                        const proto::Executable& executable) {
  std::string cpus = executable.cpu().cpu();
  for (const proto::CpuCode& code : executable.fallbacks()) absl::StrAppend(&cpus, " or ", code.cpu());
  Lister lister(name, signature.sizes);
  const Listing inputs = lister.List("_INPUT_", signature.parameters);
  const Listing outputs = lister.List("_OUTPUT_", signature.results);
  return absl::StrReplaceAll(kTemplate, {{"$name", name},
                                         {"$NAME", absl::AsciiStrToUpper(name)},
                                         {"$entry", Quoted(signature.entry)},
                                         {"$cpu", cpus},
                                         {"$triple", executable.cpu().triple()},
                                         {"$sizes", ListSizes(name, signature)},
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
