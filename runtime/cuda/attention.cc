// Attention and its gradients, on cuDNN's fused kernels.

#include <mutex>

#include "runtime/cuda/driver/cudnn_graphs.h"
#include "runtime/cuda/operation.h"

namespace ferry::cuda {
namespace {

namespace fe = cudnn_frontend;
using Spec = proto::cuda::Attention;
using Tensor = std::shared_ptr<fe::graph::Tensor_attributes>;

constexpr int64_t kCudnnAlignment = 16;

absl::Status StatusOf(fe::error_t error) {
  if (error.is_good()) return absl::OkStatus();
  return absl::UnimplementedError(absl::StrCat("cuDNN's fused attention failed: ", error.get_message(),
                                               "; dots with the precision HIGHEST do without it"));
}

class Attention final : public Operation {
 public:
  explicit Attention(const Cudnn& cudnn) : cudnn_(cudnn) {}

  absl::Status Load(Loader& loader, const Spec& spec) {
    const bool is_gradient = spec.operands_size() == 6 && spec.results_size() == 3;
    if (!is_gradient && (spec.operands_size() != 3 || spec.results_size() < 1 || spec.results_size() > 2))
      return Malformed("attention has the wrong number of arrays");
    for (const auto* list : {&spec.operands(), &spec.results()}) {
      for (const proto::cuda::Array& given : *list) {
        FERRY_ASSIGN_OR_RETURN(arrays_.emplace_back(), loader.Resolve(given, 4));
      }
    }
    FERRY_RETURN_IF_ERROR(CheckArrays());
    graph_.set_io_data_type(arrays_[0].type == ElementType::kF16 ? fe::DataType_t::HALF : fe::DataType_t::BFLOAT16)
        .set_intermediate_data_type(fe::DataType_t::FLOAT)
        .set_compute_data_type(fe::DataType_t::FLOAT);
    FERRY_ASSIGN_OR_RETURN(const cudnnHandle_t handle, HandleOf(loader.lane()));
    try {
      is_gradient ? AddGradient(spec) : AddForward(spec);
      FERRY_RETURN_IF_ERROR(StatusOf(graph_.build(handle, {fe::HeurMode_t::A, fe::HeurMode_t::FALLBACK})));
    } catch (const std::exception& error) {
      return StatusOf({fe::error_code_t::CUDNN_BACKEND_API_FAILED, error.what()});
    }
    workspace_ = loader.Workspace(graph_.get_workspace_size());
    return absl::OkStatus();
  }

  absl::Status Prepare(Lane& lane) const override { return HandleOf(lane).status(); }

  absl::Status Enqueue(Frame& frame) const override {
    FERRY_ASSIGN_OR_RETURN(const cudnnHandle_t handle, HandleOf(frame.lane()));
    FERRY_RETURN_IF_ERROR(cudnn_.cudnnSetStream(handle, frame.stream()));
    std::unordered_map<int64_t, void*> addresses;
    for (size_t i = 0; i < arrays_.size(); ++i) addresses[IdOf(i)] = AsPointer(frame[arrays_[i].place]);
    const std::lock_guard lock(mutex_);
    return StatusOf(graph_.execute(handle, addresses, AsPointer(frame[workspace_])));
  }

 private:
  enum : uint8_t { kQueries, kKeys, kValues, kResult, kStatistics, kResultGradients, kFirstGradient };

  static int64_t IdOf(size_t array) { return static_cast<int64_t>(array) + 1; }

  absl::StatusOr<cudnnHandle_t> HandleOf(Lane& lane) const {
    return lane.LibraryHandle(cudnn_.cudnnCreate, cudnn_.cudnnDestroy);
  }

  absl::Status CheckArrays() const {
    const auto &q = arrays_[kQueries].dims, &k = arrays_[kKeys].dims, &v = arrays_[kValues].dims;
    const std::vector<int64_t> keys = {q[0], k[1], k[2], q[3]}, values = {q[0], k[1], k[2], v[3]},
                               result = {q[0], q[1], q[2], v[3]}, statistics = {q[0], q[1], q[2], 1};
    const std::array expected = {q, keys, values, result, statistics, result, q, keys, values};
    const ElementType type = arrays_[kQueries].type;
    bool fits = (type == ElementType::kF16 || type == ElementType::kBF16) && q[1] % k[1] == 0;
    for (size_t i = 0; i < arrays_.size(); ++i) {
      fits = fits && arrays_[i].dims == expected[i] && arrays_[i].place.offset % kCudnnAlignment == 0 &&
             arrays_[i].type == (i == kStatistics ? ElementType::kF32 : type);
    }
    return fits ? absl::OkStatus() : Malformed("the arrays of attention do not fit");
  }

  Tensor Describe(Tensor tensor, size_t array) const {
    tensor->set_uid(IdOf(array)).set_dim(arrays_[array].dims).set_stride(arrays_[array].strides).set_output(true);
    if (array == kStatistics) tensor->set_data_type(fe::DataType_t::FLOAT);
    return tensor;
  }
  Tensor Input(size_t array) { return graph_.tensor(*Describe(std::make_shared<Tensor::element_type>(), array)); }

  template <typename Attributes>
  static Attributes AttributesOf(const Spec& spec) {
    return Attributes().set_attn_scale(static_cast<float>(spec.scale())).set_causal_mask(spec.causal());
  }

  void AddForward(const Spec& spec) {
    const bool has_statistics = arrays_.size() > kStatistics;
    const auto [result, statistics] =
        graph_.sdpa(Input(kQueries), Input(kKeys), Input(kValues),
                    AttributesOf<fe::graph::SDPA_attributes>(spec).set_generate_stats(has_statistics));
    Describe(result, kResult);
    if (has_statistics) Describe(statistics, kStatistics);
  }

  void AddGradient(const Spec& spec) {
    const auto gradients =
        graph_.sdpa_backward(Input(kQueries), Input(kKeys), Input(kValues), Input(kResult), Input(kResultGradients),
                             Input(kStatistics), AttributesOf<fe::graph::SDPA_backward_attributes>(spec));
    for (size_t i = 0; i < gradients.size(); ++i) Describe(gradients[i], kFirstGradient + i);
  }

  const Cudnn& cudnn_;
  std::vector<Array> arrays_;
  Place workspace_;
  mutable std::mutex mutex_;  // Two threads must not execute one plan of cuDNN's at once.
  fe::graph::Graph graph_;
};

}  // namespace

OperationOr LoadAttention(Loader& loader, const Spec& attention) {
  FERRY_ASSIGN_OR_RETURN(const Cudnn* cudnn, Load<Cudnn>());
  auto result = std::make_unique<Attention>(*cudnn);
  FERRY_RETURN_IF_ERROR(result->Load(loader, attention));
  return result;
}

}  // namespace ferry::cuda
