#include "compiler/cuda/libraries/library_calls.h"

#include "compiler/codegen/linalg_problem.h"
#include "compiler/cuda/libraries/attention.h"
#include "compiler/cuda/libraries/product.h"
#include "compiler/cuda/target/tuning.h"

namespace ferry::cuda {
namespace {

using hlo::ElementTypeOf;
using hlo::ShapeOf;
using mlir::Operation;
using mlir::Value;
using proto::cuda::Command;
using proto::cuda::Slice;
using Slices = llvm::ArrayRef<Slice>;
using SliceList = google::protobuf::RepeatedPtrField<Slice>;

void Deal(mlir::Operation* op, Slices slices, SliceList& operands, SliceList& results) {
  for (auto [number, slice] : llvm::enumerate(slices))
    *(number < op->getNumOperands() ? operands : results).Add() = slice;
}

// `offset` counts elements from the start of `whole`, which holds `value`.
proto::cuda::Array ArrayIn(Slice whole, Value value, llvm::ArrayRef<int64_t> dims, llvm::ArrayRef<int64_t> strides,
                           int64_t offset = 0) {
  proto::cuda::Array array;
  const int64_t skipped = offset * hlo::ElementBytes(ElementTypeOf(value));
  whole.set_offset(whole.offset() + skipped);
  whole.set_bytes(whole.bytes() - skipped);
  *array.mutable_slice() = std::move(whole);
  llvm::raw_string_ostream(*array.mutable_element_type()) << ElementTypeOf(value);
  array.mutable_dims()->Add(dims.begin(), dims.end());
  array.mutable_strides()->Add(strides.begin(), strides.end());
  return array;
}

void Describe(hlo::MatmulOp op, Slices slices, proto::cuda::Matmul& matmul) {
  const int64_t batch = op.getSizes()[0], m = op.getSizes()[1], n = op.getSizes()[2], k = op.getSizes()[3];
  *matmul.mutable_lhs() =
      ArrayIn(slices.consume_front(), op.getLhs(), {batch, m, k}, op.getLhsStrides(), op.getOffsets()[0]);
  *matmul.mutable_rhs() =
      ArrayIn(slices.consume_front(), op.getRhs(), {batch, k, n}, op.getRhsStrides(), op.getOffsets()[1]);
  if (op.getAddend()) *matmul.mutable_addend() = slices.consume_front();
  if (op.getBias()) *matmul.mutable_bias() = slices.consume_front();
  *matmul.mutable_result() = ArrayIn(slices.consume_front(), op, {batch, m, n}, op.getResultStrides());
  matmul.set_precision(op.getTf32() ? proto::cuda::TF32 : proto::cuda::FULL);
}

void Describe(hlo::ConvolutionOp op, Slices slices, proto::cuda::Convolution& convolution) {
  // The command lists the channels second.
  const auto next = [&](Value value) {
    hlo::Dims dims(ShapeOf(value)), strides = DenseStrides(dims);
    for (hlo::Dims* each : {&dims, &strides}) std::rotate(each->begin() + 1, each->end() - 1, each->end());
    return ArrayIn(slices.consume_front(), value, dims, strides);
  };
  *convolution.mutable_input() = next(op.getInput());
  *convolution.mutable_filter() = next(op.getFilter());
  *convolution.mutable_result() = next(op);
  convolution.mutable_window_strides()->Add(op.getStrides().begin(), op.getStrides().end());
  convolution.mutable_low_padding()->Add(op.getLow().begin(), op.getLow().end());
  convolution.mutable_filter_dilations()->Add(op.getDilations().begin(), op.getDilations().end());
  convolution.set_groups(1);
  convolution.set_precision(op.getTf32() ? proto::cuda::TF32 : proto::cuda::FULL);
}

void Describe(hlo::AttentionOp op, Slices slices, proto::cuda::Attention& attention) {
  // The command lists the heads second.
  const auto next = [&](Value value) {
    hlo::Dims dims(ShapeOf(value));
    const bool is_statistics = dims.size() == 3;
    dims.resize(4, 1);
    hlo::Dims strides = DenseStrides(dims);
    if (!is_statistics) std::swap(dims[1], dims[2]), std::swap(strides[1], strides[2]);
    return ArrayIn(slices.consume_front(), value, dims, strides);
  };
  for (Value operand : op.getOperands()) *attention.add_operands() = next(operand);
  for (Value result : op.getResults()) *attention.add_results() = next(result);
  attention.set_scale(op.getScale().convertToDouble());
  attention.set_causal(op.getCausal());
}

// The command's enums have the names of hlo's, in capitals.
void Describe(hlo::FftOp op, Slices slices, proto::cuda::Fft& fft) {
  proto::cuda::Fft::Kind kind{};
  proto::cuda::Fft::Kind_Parse(stringifyFftKind(op.getKind()).upper(), &kind);
  fft.set_kind(kind);
  fft.set_part_type(ElementTypeOf(op.getParts()[0]).isF32() ? "f32" : "f64");
  fft.set_batch(llvm::product_of(ShapeOf(op.getParts()[0]).drop_back(op.getLengths().size())));
  fft.mutable_lengths()->Add(op.getLengths().begin(), op.getLengths().end());
  Deal(op, slices, *fft.mutable_input(), *fft.mutable_result());
}

void Describe(Operation* op, Slices slices, proto::cuda::Linalg& linalg) {
  const library::LinalgProblem problem = ProblemOf(op);
  linalg.set_routine(static_cast<proto::cuda::Linalg::Routine>(problem.routine));
  linalg.set_part_type(problem.part_bytes == sizeof(float) ? "f32" : "f64");
  linalg.set_complex(problem.complex);
  linalg.set_batch(problem.batch);
  linalg.set_rows(problem.rows);
  linalg.set_columns(problem.columns);
  linalg.set_reflectors(problem.reflectors);
  linalg.set_lower(problem.lower);
  linalg.set_transpose(problem.transpose);
  linalg.set_unit_diagonal(problem.unit_diagonal);
  Deal(op, slices, *linalg.mutable_operands(), *linalg.mutable_results());
}

// A matrix times a vector is as fast in a generated kernel, which takes any epilogue.
bool SuitsLibrary(hlo::DotOp dot) {
  const auto side_of = [&](llvm::ArrayRef<int64_t> other) {
    int64_t side = 1;
    for (auto [label, size] : llvm::enumerate(ShapeOf(dot))) side *= llvm::is_contained(other, label) ? 1 : size;
    return side;
  };
  const double products = static_cast<double>(hlo::SizeOf(dot)) * llvm::product_of(dot.getContractedShape());
  return LibraryTypesOf(dot, /*has_f8=*/false) && products >= kMinLibraryProducts &&
         std::min(side_of(dot.getLhsDims()), side_of(dot.getRhsDims())) >= kMinMatrixSide;
}

template <bool kHasF8>
bool CallLibrary(hlo::DotOp dot) {
  const Product product = ProductOf(dot, *LibraryTypesOf(dot, kHasF8));
  return (!product.is_of_bytes() && RewriteAsConvolution(product)) || RewriteAsMatmul(product);
}

}  // namespace

hlo::Target FusionTarget(unsigned architecture) {
  return {kFusionSizes, SuitsLibrary, architecture >= kFirstWithF8 ? CallLibrary<true> : CallLibrary<false>,
          RewriteAttention};
}

Command LibraryCommand(Operation* op, Slices slices) {
  Command command;
  llvm::TypeSwitch<Operation*>(op)
      .Case([&](hlo::MatmulOp matmul) { Describe(matmul, slices, *command.mutable_matmul()); })
      .Case([&](hlo::ConvolutionOp convolution) { Describe(convolution, slices, *command.mutable_convolution()); })
      .Case([&](hlo::AttentionOp attention) { Describe(attention, slices, *command.mutable_attention()); })
      .Case([&](hlo::FftOp fft) { Describe(fft, slices, *command.mutable_fft()); })
      .Default([&](Operation*) { Describe(op, slices, *command.mutable_linalg()); });
  return command;
}

}  // namespace ferry::cuda
