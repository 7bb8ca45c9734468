// Fourier transforms on cuFFT. It wants complex numbers as pairs, does not scale, and overwrites a real inverse
// transform's input, so an array may go through a copy in the workspace.

#include <mutex>

#include "runtime/cuda/driver/libraries.h"
#include "runtime/cuda/operation.h"

namespace ferry::cuda {
namespace {

using Spec = proto::cuda::Fft;

// The input or the result.
struct Side {
  absl::Status Load(Loader& loader, const Repeated<proto::cuda::Slice>& slices, bool must_copy) {
    if (slices.empty() || slices.size() > parts) return Malformed("a Fourier transform has the wrong number of arrays");
    const int64_t bytes = Product({count, parts, part_bytes});
    for (const proto::cuda::Slice& slice : slices) {
      FERRY_ASSIGN_OR_RETURN(given.emplace_back(), loader.Resolve(slice, bytes / slices.size()));
    }
    // Even real arrays must be aligned like complex ones.
    const bool fits = given.size() == 1 && given[0].offset % (2 * part_bytes) == 0;
    seen = fits && !must_copy ? given[0] : loader.Workspace(bytes);
    return absl::OkStatus();
  }

  absl::Status Copy(Frame& frame, bool inwards, double scale) const {
    if (seen.base != Place::kWorkspace && scale == 1) return absl::OkStatus();
    const int64_t pair = parts * part_bytes;
    const bool split = given.size() == 2;
    std::vector<kernels::StridedCopy::Dimension> dims = {
        {count, split ? part_bytes : pair, pair},
        {parts, split ? static_cast<int64_t>(frame[given[1]] - frame[given[0]]) : part_bytes, part_bytes}};
    if (inwards) return frame.CopyStrided(frame[given[0]], frame[seen], part_bytes, std::move(dims), scale);
    for (auto& dim : dims) std::swap(dim.from_stride, dim.to_stride);
    return frame.CopyStrided(frame[seen], frame[given[0]], part_bytes, std::move(dims), scale);
  }

  int64_t count = 0;
  int parts = 0, part_bytes = 0;
  std::vector<Place> given;
  Place seen;  // By cuFFT
};

class Fft final : public Operation {
 public:
  explicit Fft(const Cufft& cufft) : cufft_(cufft) {}
  ~Fft() override {
    if (plan_) cufft_.cufftDestroy(*plan_).IgnoreError();
  }

  absl::Status Load(Loader& loader, const Spec& spec) {
    if (!Spec::Kind_IsValid(spec.kind()) || (spec.part_type() != "f32" && spec.part_type() != "f64")) {
      return Unknown("a kind of Fourier transform");
    }
    if (spec.batch() < 1 || spec.lengths().empty() || spec.lengths_size() > 3 || std::ranges::min(spec.lengths()) < 1) {
      return Malformed("a Fourier transform has bad sizes");
    }
    kind_ = spec.kind();
    std::ranges::copy_backward(spec.lengths(), std::end(lengths_));
    const int part_bytes = spec.part_type() == "f32" ? 4 : 8;
    rows_ = Product({spec.batch(), lengths_[0], lengths_[1]});
    const bool real = kind_ == Spec::REAL_FORWARD || kind_ == Spec::REAL_INVERSE;
    input_ = {Product({rows_, lengths_[2]}), real ? 1 : 2, part_bytes};
    result_ = {real ? Product({rows_, lengths_[2] / 2 + 1}) : input_.count, 2, part_bytes};
    if (kind_ == Spec::REAL_INVERSE) std::swap(input_, result_);
    FERRY_RETURN_IF_ERROR(input_.Load(loader, spec.input(), kind_ == Spec::REAL_INVERSE));
    FERRY_RETURN_IF_ERROR(result_.Load(loader, spec.result(), false));

    const bool wide = part_bytes == 8;
    type_ = kind_ == Spec::REAL_FORWARD   ? (wide ? CUFFT_D2Z : CUFFT_R2C)
            : kind_ == Spec::REAL_INVERSE ? (wide ? CUFFT_Z2D : CUFFT_C2R)
                                          : (wide ? CUFFT_Z2Z : CUFFT_C2C);
    std::vector<long long> sizes;
    std::copy_if(lengths_, lengths_ + 2, std::back_inserter(sizes), [](int64_t length) { return length > 1; });
    sizes.push_back(lengths_[2]);
    cufftHandle plan;
    FERRY_RETURN_IF_ERROR(cufft_.cufftCreate(&plan));
    plan_ = plan;
    size_t workspace_bytes = 0;
    FERRY_RETURN_IF_ERROR(cufft_.cufftSetAutoAllocation(plan, 0));
    FERRY_RETURN_IF_ERROR(cufft_.cufftMakePlanMany64(plan, std::ssize(sizes), sizes.data(), nullptr, 1, 0, nullptr, 1,
                                                     0, type_, spec.batch(), &workspace_bytes));
    // Never null, which cuFFT takes for a work area that was not set.
    workspace_ = loader.Workspace(std::max<int64_t>(workspace_bytes, 1));
    return absl::OkStatus();
  }

  absl::Status Enqueue(Frame& frame) const override {
    const double scale = 1 / static_cast<double>(lengths_[0] * lengths_[1] * lengths_[2]);
    // Where there is a copy anyway.
    const bool scale_input = kind_ == Spec::REAL_INVERSE;
    FERRY_RETURN_IF_ERROR(input_.Copy(frame, /*inwards=*/true, scale_input ? scale : 1));
    if (kind_ == Spec::REAL_INVERSE) {
      FERRY_RETURN_IF_ERROR(frame.Launch(
          kernels::MakeHermitian{frame[input_.seen], {lengths_[0], lengths_[1], lengths_[2]}, rows_, input_.part_bytes},
          rows_));
    }
    FERRY_RETURN_IF_ERROR(Transform(frame));
    return result_.Copy(frame, /*inwards=*/false, kind_ == Spec::INVERSE ? scale : 1);
  }

 private:
  absl::Status Transform(Frame& frame) const {
    const std::lock_guard lock(mutex_);
    FERRY_RETURN_IF_ERROR(cufft_.cufftSetStream(*plan_, frame.stream()));
    FERRY_RETURN_IF_ERROR(cufft_.cufftSetWorkArea(*plan_, AsPointer(frame[workspace_])));
    const auto run = [&]<typename In, typename Out, typename... Rest>(
                         const Function<cufftResult(cufftHandle, In*, Out*, Rest...)>& function, Rest... rest) {
      return function(*plan_, AsPointer<In>(frame[input_.seen]), AsPointer<Out>(frame[result_.seen]), rest...);
    };
    const int direction = kind_ == Spec::FORWARD ? CUFFT_FORWARD : CUFFT_INVERSE;
    switch (type_) {
      case CUFFT_C2C:
        return run(cufft_.cufftExecC2C, direction);
      case CUFFT_Z2Z:
        return run(cufft_.cufftExecZ2Z, direction);
      case CUFFT_R2C:
        return run(cufft_.cufftExecR2C);
      case CUFFT_D2Z:
        return run(cufft_.cufftExecD2Z);
      case CUFFT_C2R:
        return run(cufft_.cufftExecC2R);
      case CUFFT_Z2D:
        return run(cufft_.cufftExecZ2D);
    }
  }

  const Cufft& cufft_;
  Spec::Kind kind_{};
  cufftType type_ = CUFFT_C2C;
  int64_t lengths_[3] = {1, 1, 1}, rows_ = 0;
  Side input_, result_;
  Place workspace_;

  mutable std::mutex mutex_;  // The plan holds the stream and the workspace
  std::optional<cufftHandle> plan_;
};

}  // namespace

OperationOr LoadFft(Loader& loader, const Spec& fft) {
  FERRY_ASSIGN_OR_RETURN(const Cufft* cufft, Load<Cufft>());
  auto result = std::make_unique<Fft>(*cufft);
  FERRY_RETURN_IF_ERROR(result->Load(loader, fft));
  return result;
}

}  // namespace ferry::cuda
