#include "compiler/cpu/jit.h"

#include <llvm/ExecutionEngine/Orc/AbsoluteSymbols.h>
#include <llvm/ExecutionEngine/Orc/Core.h>
#include <llvm/ExecutionEngine/Orc/ExecutionUtils.h>
#include <llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h>
#include <llvm/ExecutionEngine/Orc/SelfExecutorProcessControl.h>

#include "compiler/cpu/target.h"
#include "runtime/library/library.h"

namespace ferry::cpu {
namespace {

namespace orc = llvm::orc;

class LinkedCode {
 public:
  explicit LinkedCode(std::unique_ptr<orc::ExecutorProcessControl> process)
      : session_(std::move(process)), linker_(session_) {
    session_.setErrorReporter([this](llvm::Error error) { details_ += "; " + toString(std::move(error)); });
  }
  LinkedCode(const LinkedCode&) = delete;
  LinkedCode& operator=(const LinkedCode&) = delete;
  ~LinkedCode() { llvm::consumeError(session_.endSession()); }

  llvm::Error Link(const proto::CpuCode& code) {
    orc::JITDylib& dylib = session_.createBareJITDylib("program");
    orc::SymbolMap routines;
    for (const library::Symbol& symbol : library::Symbols()) {
      routines[session_.intern(symbol.name)] = {orc::ExecutorAddr::fromPtr(symbol.function),
                                                llvm::JITSymbolFlags::Exported};
    }
    if (llvm::Error error = dylib.define(orc::absoluteSymbols(std::move(routines)))) return error;
    // The rest comes from libc and libm.
    auto process = orc::DynamicLibrarySearchGenerator::GetForCurrentProcess('\0');
    if (!process) return process.takeError();
    dylib.addGenerator(std::move(*process));
    for (const std::string& object : code.objects()) {
      if (llvm::Error error = linker_.add(dylib, llvm::MemoryBuffer::getMemBufferCopy(object))) return error;
    }
    auto found = session_.lookup({&dylib}, abi::kEntrySymbol);
    if (!found) return llvm::createStringError(toString(found.takeError()) + details_);
    entry_ = found->getAddress().toPtr<abi::Entry>();
    return llvm::Error::success();
  }

  const abi::Entry* entry() const { return &entry_; }

 private:
  std::string details_;
  orc::ExecutionSession session_;
  orc::ObjectLinkingLayer linker_;
  abi::Entry entry_ = nullptr;
};

}  // namespace

absl::StatusOr<std::shared_ptr<const abi::Entry>> Link(const proto::CpuCode& code) {
  if (absl::Status runs = CheckHostRuns(code.triple(), code.cpu(), code.features()); !runs.ok()) return runs;
  auto failure = [](llvm::Error error) {
    return absl::InternalError("cannot link the program: " + toString(std::move(error)));
  };
  auto process = orc::SelfExecutorProcessControl::Create();
  if (!process) return failure(process.takeError());
  const auto linked = std::make_shared<LinkedCode>(std::move(*process));
  if (llvm::Error error = linked->Link(code)) return failure(std::move(error));
  return std::shared_ptr<const abi::Entry>(linked, linked->entry());
}

}  // namespace ferry::cpu
