// Reads any bytes as a program. What is accepted must survive being written, as text and as VHLO.

#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <string_view>

#include "mlir/io/convert.h"
#include "mlir/io/read.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  if (bytes.find("num_partitions") != bytes.npos) {  // A conversion drops the shardings that a compilation resolves.
    mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
    ferry::ReadProgram(bytes, "input", context, {ferry::Shardings::kResolve}).IgnoreError();
  }
  ferry::ConvertOptions options;
  options.as_vhlo = size % 2 == 0;
  const absl::StatusOr<std::string> written = ferry::ConvertProgram(bytes, "input", options);
  if (!written.ok()) return 0;
  if (const absl::Status status = ferry::ConvertProgram(*written, "written", {}).status(); !status.ok()) {
    std::cerr << "Ferry cannot read what it wrote: " << status.message() << "\n";
    std::abort();
  }
  return 0;
}
