#include "compiler/cuda/library_calls.h"

#include <google/protobuf/text_format.h>

#include "compiler/cuda/product.h"
#include "compiler/cuda/tuning.h"
#include "mlir/optimize/dead_code.h"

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

// Lowering widens the operands of a dot. Returns the value before that, moved around alike, or else null.
Value BeforeWidening(Value value, hlo::Builder& builder) {
  Operation* op = value.getDefiningOp();
  if (auto map = mlir::dyn_cast_if_present<hlo::MapOp>(op); map && map.getKind() == hlo::Kind::convert) {
    const mlir::Type from = ElementTypeOf(map.getInputs()[0]);
    return (from.isF16() || from.isBF16()) && ElementTypeOf(value).isF32() ? map.getInputs()[0] : Value();
  }
  if (!mlir::isa_and_present<hlo::ViewOp, hlo::ReshapeOp, hlo::PadOp>(op)) return {};
  const Value input = BeforeWidening(op->getOperand(0), builder);
  if (!input) return {};
  llvm::SmallVector<Value> operands = {input};
  if (auto pad = mlir::dyn_cast<hlo::PadOp>(op)) {
    if (!PadsWithZeros(pad)) return {};
    const auto scalar = mlir::RankedTensorType::get({}, ElementTypeOf(input));
    operands.push_back(builder.Constant(mlir::cast<mlir::DenseElementsAttr>(builder.op_builder().getZeroAttr(scalar))));
  }
  Operation* narrow = builder.op_builder().clone(*op);
  narrow->setOperands(operands);
  narrow->getResult(0).setType(hlo::TypeOf(value).clone(ElementTypeOf(input)));
  return narrow->getResult(0);
}

Product ProductOf(hlo::DotOp dot) {
  Product product{dot,
                  {{{dot.getLhs(), hlo::Dims(dot.getLhsDims())}, {dot.getRhs(), hlo::Dims(dot.getRhsDims())}}},
                  hlo::Dims(ShapeOf(dot))};
  product.sizes.append(dot.getContractedShape());
  mlir::OpBuilder ops(dot);
  hlo::Builder builder(ops, dot.getLoc());
  const Value lhs = BeforeWidening(dot.getLhs(), builder), rhs = BeforeWidening(dot.getRhs(), builder);
  if (lhs && rhs && ElementTypeOf(lhs) == ElementTypeOf(rhs)) {
    product.factors[0].value = lhs;
    product.factors[1].value = rhs;
  }
  return product;
}

void Place(Slice whole, proto::cuda::Array& array) {
  whole.set_offset(whole.offset() + array.slice().offset());
  whole.set_bytes(whole.bytes() - array.slice().offset());
  *array.mutable_slice() = std::move(whole);
}

void PlaceOperands(Slices slices, Command& command) {
  if (command.has_convolution()) {
    proto::cuda::Convolution& convolution = *command.mutable_convolution();
    Place(slices[0], *convolution.mutable_input());
    Place(slices[1], *convolution.mutable_filter());
    Place(slices[2], *convolution.mutable_result());
    return;
  }
  proto::cuda::Matmul& matmul = *command.mutable_matmul();
  Place(slices.consume_front(), *matmul.mutable_lhs());
  Place(slices.consume_front(), *matmul.mutable_rhs());
  if (matmul.has_addend()) *matmul.mutable_addend() = slices.consume_front();
  if (matmul.has_bias()) *matmul.mutable_bias() = slices.consume_front();
  Place(slices.consume_front(), *matmul.mutable_result());
}

const char* PartTypeOf(Value part) { return ElementTypeOf(part).isF32() ? "f32" : "f64"; }

// The command's enums have the names of hlo's, in capitals.
void DescribeFft(hlo::FftOp op, Slices slices, proto::cuda::Fft& fft) {
  proto::cuda::Fft::Kind kind{};
  proto::cuda::Fft::Kind_Parse(stringifyFftKind(op.getKind()).upper(), &kind);
  fft.set_kind(kind);
  fft.set_part_type(PartTypeOf(op.getParts()[0]));
  fft.set_batch(llvm::product_of(ShapeOf(op.getParts()[0]).drop_back(op.getLengths().size())));
  fft.mutable_lengths()->Add(op.getLengths().begin(), op.getLengths().end());
  Deal(op, slices, *fft.mutable_input(), *fft.mutable_result());
}

void DescribeLinalg(Operation* op, Slices slices, proto::cuda::Linalg& linalg) {
  using proto::cuda::Linalg;
  Linalg::Routine routine = Linalg::CHOLESKY;
  linalg.set_complex(op->getNumResults() == 2);
  if (auto solve = mlir::dyn_cast<hlo::TriangularSolveOp>(op)) {
    routine = Linalg::TRIANGULAR_SOLVE;
    linalg.set_lower(solve.getLower());
    linalg.set_transpose(solve.getTranspose());
    linalg.set_unit_diagonal(solve.getUnitDiagonal());
  } else if (auto other = mlir::dyn_cast<hlo::LinalgOp>(op)) {
    Linalg::Routine_Parse(stringifyRoutine(other.getRoutine()).upper(), &routine);
    linalg.set_complex(other.getComplex());
  }
  const Value last = op->getOperands().back();
  const bool is_solve = routine == Linalg::TRIANGULAR_SOLVE || routine == Linalg::TRIDIAGONAL_SOLVE ||
                        routine == Linalg::PERTURBED_TRIDIAGONAL_SOLVE;
  const Value matrix = is_solve ? last : op->getOperand(0);
  linalg.set_routine(routine);
  linalg.set_part_type(PartTypeOf(matrix));
  linalg.set_batch(llvm::product_of(ShapeOf(matrix).drop_back(2)));
  linalg.set_rows(ShapeOf(matrix).drop_back().back());
  linalg.set_columns(ShapeOf(matrix).back());
  if (routine == Linalg::HOUSEHOLDER_PRODUCT) linalg.set_reflectors(ShapeOf(last).back());
  Deal(op, slices, *linalg.mutable_operands(), *linalg.mutable_results());
}

}  // namespace

void ChooseLibraries(mlir::ModuleOp module) {
  llvm::SmallVector<hlo::DotOp> dots;
  module.walk([&](hlo::DotOp dot) {
    const double products = static_cast<double>(hlo::SizeOf(dot)) * llvm::product_of(dot.getContractedShape());
    if (ElementTypeOf(dot).isFloat() && products >= kMinLibraryProducts) dots.push_back(dot);
  });
  if (dots.empty()) return;
  module.getContext()->allowUnregisteredDialects();
  // From the end, so that the sum of two products becomes the epilogue of the later one.
  for (hlo::DotOp dot : llvm::reverse(dots)) {
    const Product product = ProductOf(dot);
    if (!RewriteAsConvolution(product)) RewriteAsMatmul(product);
  }
  hlo::RemoveDeadCode(module);
}

Command LibraryCommand(Operation* op, Slices slices) {
  Command command;
  if (auto text = op->getAttrOfType<mlir::StringAttr>(kCommandAttribute)) {
    google::protobuf::TextFormat::ParseFromString(text.str(), &command);
    PlaceOperands(slices, command);
  } else if (auto fft = mlir::dyn_cast<hlo::FftOp>(op)) {
    DescribeFft(fft, slices, *command.mutable_fft());
  } else {
    DescribeLinalg(op, slices, *command.mutable_linalg());
  }
  return command;
}

}  // namespace ferry::cuda
