// Draws a report's steps with Graphviz.

#ifndef FERRY_COMPILER_REPORT_GRAPH_H_
#define FERRY_COMPILER_REPORT_GRAPH_H_

#include <string>

#include <absl/status/statusor.h>

#include "compiler/report/report.h"

namespace ferry {

// `format` is "dot" or "gv" for Graphviz's source, or one that its `dot` command renders, such as "svg".
absl::StatusOr<std::string> DrawGraph(const Report& report, const std::string& format);

}  // namespace ferry

#endif  // FERRY_COMPILER_REPORT_GRAPH_H_
