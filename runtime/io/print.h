// Tensors as text for people.

#ifndef FERRY_RUNTIME_IO_PRINT_H_
#define FERRY_RUNTIME_IO_PRINT_H_

#include <string>

#include "runtime/core/tensor.h"

namespace ferry {

// The elements of a host tensor, laid out as NumPy prints them. Of a large tensor, only the edges are shown. A float
// gets the fewest digits that tell it from its neighbours.
std::string FormatElements(const Tensor& tensor);

// The number at a row-major position of a host tensor, counting each part of a complex element.
double NumberAt(const Tensor& tensor, int64_t position);

}  // namespace ferry

#endif  // FERRY_RUNTIME_IO_PRINT_H_
