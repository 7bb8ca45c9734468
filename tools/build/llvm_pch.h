// Precompiled for the code that emits LLVM IR. Sources still include what they use.

#include <map>
#include <variant>
#include <vector>

#include <absl/status/statusor.h>
#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/MapVector.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>
