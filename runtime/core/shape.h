// The type of a dense, row-major array.

#ifndef FERRY_RUNTIME_CORE_SHAPE_H_
#define FERRY_RUNTIME_CORE_SHAPE_H_

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

#include <absl/container/inlined_vector.h>
#include <absl/status/statusor.h>

#include "runtime/core/element_type.h"

namespace ferry {

class Shape {
 public:
  // For sizes from outside: refuses one that is negative, or a product that overflows.
  static absl::StatusOr<Shape> Create(ElementType type, std::span<const int64_t> dims);

  // For sizes that are known to be good.
  Shape(ElementType type, std::initializer_list<int64_t> dims) : Shape(type, std::span(dims.begin(), dims.size())) {}
  Shape() : Shape(ElementType::kBool, {0}) {}

  ElementType type() const { return type_; }
  std::span<const int64_t> dims() const { return dims_; }
  int rank() const { return static_cast<int>(dims_.size()); }
  int64_t element_count() const { return byte_size_ / Info(type_).bytes(); }
  int64_t byte_size() const { return byte_size_; }

  // For files and people: the last dimension of bytes holds a string, with zeros after it. No program sees such a
  // shape.
  bool is_text() const { return is_text_; }
  Shape AsText() const {
    Shape text = *this;
    text.is_text_ = true;
    return text;
  }

  // As in "f32[2,3]".
  std::string ToString() const;

  bool operator==(const Shape&) const = default;

 private:
  Shape(ElementType type, std::span<const int64_t> dims);

  ElementType type_;
  bool is_text_ = false;
  int64_t byte_size_;
  absl::InlinedVector<int64_t, 4> dims_;
};

}  // namespace ferry

#endif  // FERRY_RUNTIME_CORE_SHAPE_H_
