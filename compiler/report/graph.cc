#include "compiler/report/graph.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <llvm/Support/FileUtilities.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/Program.h>

namespace ferry {
namespace {

std::string Escaped(const std::string& text) {
  return absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"\"", "\\\""}, {"&", "&amp;"}, {"\n", " "}});
}

std::string Source(const Report& report) {
  std::string nodes, edges;
  int depth = 0;
  for (auto [number, step] : llvm::enumerate(report.steps)) {
    for (; depth > step.depth; --depth) nodes += "}\n";
    if (number + 1 < report.steps.size() && report.steps[number + 1].depth > depth) {
      absl::StrAppend(&nodes, "subgraph cluster_", number, " {\n");
      ++depth;
    }
    absl::StrAppend(&nodes, number, " [label=\"", Escaped(step.what), "\\n", Escaped(step.place), "\"];\n");
    for (int input : step.inputs) absl::StrAppend(&edges, input, " -> ", number, ";\n");
  }
  return absl::StrCat("digraph {\nnode [shape=box];\n", nodes, std::string(depth, '}'), edges, "}\n");
}

}  // namespace

absl::StatusOr<std::string> DrawGraph(const Report& report, const std::string& format) {
  if (format == "dot" || format == "gv") return Source(report);
  const llvm::ErrorOr<std::string> dot = llvm::sys::findProgramByName("dot");
  if (!dot)
    return absl::NotFoundError("drawing needs Graphviz's `dot` command; install graphviz, or write a .dot file");

  llvm::SmallString<128> source, picture;
  std::error_code error = llvm::sys::fs::createTemporaryFile("ferry", "dot", source);
  if (!error) error = llvm::sys::fs::createTemporaryFile("ferry", "out", picture);
  const llvm::FileRemover remove_source(source), remove_picture(picture);
  if (!error) error = llvm::sys::writeFileWithEncoding(source, Source(report));
  if (error) return absl::InternalError("cannot write a temporary file: " + error.message());
  const bool drawn = llvm::sys::ExecuteAndWait(*dot, {*dot, "-T" + format, source, "-o", picture}) == 0;
  const auto bytes = llvm::MemoryBuffer::getFile(picture);
  if (!drawn || !bytes) return absl::InvalidArgumentError("Graphviz could not draw the graph as ." + format);
  return (*bytes)->getBuffer().str();
}

}  // namespace ferry
