// What the compiler made of a program, for people to read.

#ifndef FERRY_COMPILER_REPORT_REPORT_H_
#define FERRY_COMPILER_REPORT_REPORT_H_

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "compiler/report/cost.h"

namespace ferry {

struct Report {
  // A kernel, library routine, copy, transfer, loop or case.
  struct Step {
    int depth;                // how many loops, cases and row fusions it is in
    std::string what;         // as in "dot, add, tanh -> f32[8,4]"
    std::string place;        // in the user's file, if known
    std::string why_stored;   // why a kernel was not fused into its consumers
    std::vector<int> inputs;  // the steps whose results it reads
    Cost cost;                // of doing it once, without the steps inside a loop or case
    bool is_transfer = false;
    std::string op_name;           // the framework's, if known
    std::set<std::string> scopes;  // the framework's, of all ops that it fuses
  };

  // Why the compiler stored a value, kept a copy or left a kernel serial.
  struct Reason {
    std::string place;
    std::string what;
    std::string outcome;  // as in "is stored"
    std::string cause;
  };

  struct Phase {
    std::string name;
    double seconds;
  };

  std::vector<Phase> phases;                 // of the compiler
  std::map<std::string, int64_t> op_counts;  // as the program is written

  std::vector<Step> steps;  // in the order in which they run
  std::vector<Reason> reasons;
};

}  // namespace ferry

#endif  // FERRY_COMPILER_REPORT_REPORT_H_
