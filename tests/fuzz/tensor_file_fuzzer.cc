// Reads any bytes as a tensor file, and prints the arrays, which touches their elements.

#include <cstdint>
#include <string_view>

#include "runtime/io/print.h"
#include "runtime/io/tensor_file.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto arrays = ferry::ParseTensorFile(std::string_view(reinterpret_cast<const char*>(data), size));
  if (!arrays.ok()) return 0;
  for (const ferry::StoredArray& array : *arrays) std::ignore = ferry::FormatElements(array.tensor);
  return 0;
}
