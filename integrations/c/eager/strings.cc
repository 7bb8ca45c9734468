// The functions of ferry_eager.h for strings.

#include "runtime/io/strings.h"

#include "integrations/c/eager/context.h"

struct ferry_strings {
  ferry::Strings strings;
};

namespace ferry::c {
namespace {

absl::Status CheckCarriesStrings(const ferry_queue& queue) {
  const std::vector<TensorSpec>& values = queue.transfers[0]->values;
  if (values.size() == 2 && Strings::AreIn(values[0].shape, values[1].shape)) return absl::OkStatus();
  return InvalidArgument(queue.transfers[0]->ChannelLabel(), " does not carry the bytes and lengths of strings");
}

}  // namespace

extern "C" {

ferry_status* ferry_strings_create(const char* const* strings, const size_t* lengths, const int64_t* dims, size_t rank,
                                   ferry_strings** made) {
  return Produce(made, [&]() -> absl::StatusOr<ferry_strings*> {
    FERRY_ASSIGN_OR_RETURN(const Shape shape, ShapeFromC(FERRY_TYPE_I32, dims, rank));
    if (shape.element_count() > 0) FERRY_REQUIRE(strings);
    Strings all{shape};
    for (int64_t i = 0; i < shape.element_count(); ++i) {
      if (strings[i] == nullptr) return InvalidArgument("string ", i, " is null");
      all.elements.emplace_back(strings[i], lengths ? lengths[i] : std::strlen(strings[i]));
    }
    return new ferry_strings{std::move(all)};
  });
}

ferry_shape ferry_strings_shape(const ferry_strings* strings) {
  return strings ? ferry_shape{strings->strings.shape.dims().data(), strings->strings.shape.dims().size()}
                 : ferry_shape();
}

const char* ferry_strings_at(const ferry_strings* strings, size_t index, size_t* length) {
  const std::string* found =
      strings && index < strings->strings.elements.size() ? &strings->strings.elements[index] : nullptr;
  if (length) *length = found ? found->size() : 0;
  return found ? found->c_str() : nullptr;
}

ferry_status* ferry_strings_to_tensors(const ferry_strings* strings, size_t width, ferry_tensor* tensors[2]) {
  return Guard([&] {
    FERRY_REQUIRE(tensors);
    tensors[0] = tensors[1] = nullptr;
    FERRY_REQUIRE(strings);
    FERRY_ASSIGN_OR_RETURN(const Tensor bytes, strings->strings.Padded(static_cast<int64_t>(width)));
    FERRY_ASSIGN_OR_RETURN(const Tensor lengths, strings->strings.Lengths());
    tensors[0] = new ferry_tensor{nullptr, bytes};
    tensors[1] = new ferry_tensor{nullptr, lengths};
    return absl::OkStatus();
  });
}

ferry_status* ferry_strings_from_tensors(const ferry_tensor* bytes, const ferry_tensor* lengths, ferry_strings** made) {
  return Produce(made, [&]() -> absl::StatusOr<ferry_strings*> {
    FERRY_ASSIGN_OR_RETURN(const Tensor own_bytes, Fetch(bytes));
    FERRY_ASSIGN_OR_RETURN(const Tensor own_lengths, Fetch(lengths));
    FERRY_ASSIGN_OR_RETURN(Strings strings, Strings::From(own_bytes, own_lengths));
    return new ferry_strings{std::move(strings)};
  });
}

ferry_status* ferry_queue_push_strings(ferry_queue* queue, const ferry_strings* strings) {
  return Guard([&] {
    FERRY_REQUIRE(queue);
    FERRY_RETURN_IF_ERROR(CheckCarriesStrings(*queue));
    Borrowed tensors(2);
    FERRY_RETURN_IF_ERROR(
        FromC(ferry_strings_to_tensors(strings, queue->transfers[0]->values[0].shape.dims().back(), tensors.data())));
    const Handles owned(tensors.begin(), tensors.end());
    return FromC(ferry_queue_push(queue, tensors.data(), tensors.size()));
  });
}

ferry_status* ferry_queue_pop_strings(ferry_queue* queue, ferry_strings** made) {
  return Produce(made, [&]() -> absl::StatusOr<ferry_strings*> {
    FERRY_REQUIRE(queue);
    FERRY_RETURN_IF_ERROR(CheckCarriesStrings(*queue));
    Borrowed tensors(2);
    FERRY_RETURN_IF_ERROR(FromC(ferry_queue_pop(queue, tensors.data(), tensors.size())));
    const Handles owned(tensors.begin(), tensors.end());
    FERRY_ASSIGN_OR_RETURN(Strings strings, Strings::From(owned[0]->tensor, owned[1]->tensor));
    return new ferry_strings{std::move(strings)};
  });
}

void ferry_strings_release(ferry_strings* strings) { delete strings; }

}  // extern "C"
}  // namespace ferry::c
