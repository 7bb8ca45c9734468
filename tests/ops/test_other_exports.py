"""Programs that were exported for another platform, or by an older JAX."""

import importlib
import subprocess

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from harness import FERRY, assert_close, assert_equal, random, run_text


def run_bytes(tmp_path, program, inputs, *flags):
    (tmp_path / "program").write_bytes(program)
    np.savez(tmp_path / "in.npz", *inputs)
    command = [FERRY, "run", tmp_path / "program", "-i", tmp_path / "in.npz", "-o", tmp_path / "out.npz", *flags]
    subprocess.run(command, check=True)
    return list(np.load(tmp_path / "out.npz").values())


# JAX's package holds exports that it froze, with their results.
@pytest.mark.parametrize(
    "module, path",
    [
        ("cuda_cholesky_solver_potrf", "data_2025_10_15 c64"),
        ("cuda_eigh_cusolver_syev", "data_2024_09_30 f64"),
        ("cuda_lu_cusolver_getrf", "data_2024_08_19 c128"),
        ("cuda_qr_cusolver_geqrf", "data_2024_09_26 f32"),
        ("cuda_threefry2x32", "data_2024_07_30"),
        ("stablehlo_dynamic_approx_top_k", "data_2024_05_30"),
        ("tpu_Lu", "data_2023_03_21"),
        ("tpu_Qr", "data_2023_03_17"),
    ],
)
def test_frozen_exports(tmp_path, module, path):
    data = vars(importlib.import_module(f"jax._src.internal_test_util.export_back_compat_test_data.{module}"))
    for key in path.split():
        data = data[key]
    for program in data["mlir_module_serialized"], data["mlir_module_text"].encode():
        got, want = run_bytes(tmp_path, program, data["inputs"]), data["expected_outputs"]
        # That matrix has a repeated eigenvalue, so its first result, the vectors, is not unique.
        for g, w in list(zip(got, want, strict=True))["eigh" in module :]:
            assert_close([g], [w])


@pytest.mark.parametrize("shape", [(3, 5), (2, 5, 3)])
@pytest.mark.parametrize("algorithm", [jax.lax.linalg.SvdAlgorithm.QR, jax.lax.linalg.SvdAlgorithm.JACOBI])
def test_singular_values_exported_for_a_gpu(tmp_path, shape, algorithm):
    def product(x):
        u, s, vh = jax.lax.linalg.svd(x, full_matrices=False, algorithm=algorithm)
        return u * s[..., None, :] @ vh, jax.lax.linalg.svd(x, compute_uv=False, algorithm=algorithm)

    x = random(shape, "c64")
    program = jax.export.export(jax.jit(product), platforms=["cuda"])(x).serialize()
    assert_close(run_bytes(tmp_path, program, [x]), [x, np.linalg.svd(x, compute_uv=False)])


def test_lapack_before_the_ffi():
    text = """!m = tensor<3x3xf32>
      !s = tensor<i32>
      func.func @main(%a: !m, %b: !m) -> (!m, tensor<3xf32>) {
        %0 = stablehlo.constant dense<0> : !s
        %1 = stablehlo.constant dense<1> : !s
        %3 = stablehlo.constant dense<3> : !s
        %two = stablehlo.constant dense<2.0> : tensor<f32>
        %x = stablehlo.custom_call @blas_strsm(%1, %0, %1, %0, %3, %3, %1, %two, %a, %b)
            : (!s, !s, !s, !s, !s, !s, !s, tensor<f32>, !m, !m) -> !m
        %e = stablehlo.custom_call @lapack_ssyevd(%1, %1, %3, %a)
            : (!s, !s, !s, !m) -> tuple<!m, tensor<3xf32>, !s, tensor<37xf32>, tensor<18xi32>>
        %w = stablehlo.get_tuple_element %e[1]
            : (tuple<!m, tensor<3xf32>, !s, tensor<37xf32>, tensor<18xi32>>) -> tensor<3xf32>
        return %x, %w : !m, tensor<3xf32>
      }"""
    a, b = random((3, 3)) + 4 * np.eye(3, dtype=np.float32), random((3, 3), seed=1)
    assert_close(run_text(text, [a, b]), [np.linalg.solve(np.triu(a).T, 2 * b), np.linalg.eigvalsh(a, "L")])


@pytest.mark.parametrize("forward", [False, True])
def test_fourier_transforms_before_2024(forward):
    import flatbuffers

    builder = flatbuffers.Builder()
    axes = builder.CreateNumpyVector(np.array([1, 2], np.uint32))
    builder.StartObject(5)
    builder.PrependUOffsetTRelativeSlot(3, axes, 0)
    builder.PrependBoolSlot(4, forward, False)
    builder.Finish(builder.EndObject())
    text = f"""!t = tensor<2x3x4xcomplex<f32>>
      !d = tensor<{len(builder.Output())}xui8>
      func.func @main(%x: !t) -> !t {{
        %descriptor = stablehlo.constant dense<{list(builder.Output())}> : !d
        %0 = stablehlo.custom_call @dynamic_ducc_fft(%descriptor, %x) : (!d, !t) -> !t
        return %0 : !t
      }}"""
    x = random((2, 3, 4), "c64")
    assert_close(run_text(text, [x]), [(np.fft.fft2 if forward else np.fft.ifft2)(x)])


def test_text_of_2022():
    text = """func.func @main(%x: tensor<2x3xf32>) -> tensor<3x1xi1> attributes {mhlo.sharding = ""} {
      %0 = "mhlo.transpose"(%x) {permutation = dense<[1, 0]> : tensor<2xi64>} : (tensor<2x3xf32>) -> tensor<3x2xf32>
      %1 = "mhlo.slice"(%0) {limit_indices = dense<[3, 1]> : tensor<2xi64>, start_indices = dense<0> : tensor<2xi64>,
                             strides = dense<1> : tensor<2xi64>} : (tensor<3x2xf32>) -> tensor<3x1xf32>
      %2 = mhlo.constant dense<0.5> : tensor<f32>
      %3 = "mhlo.broadcast_in_dim"(%2) {broadcast_dimensions = dense<> : tensor<0xi64>}
          : (tensor<f32>) -> tensor<3x1xf32>
      %4 = "mhlo.custom_call"(%1) {call_target_name = "mhlo.tan"} : (tensor<3x1xf32>) -> tensor<3x1xf32>
      %5 = "mhlo.compare"(%4, %3) {comparison_direction = #mhlo<comparison_direction LT>}
          : (tensor<3x1xf32>, tensor<3x1xf32>) -> tensor<3x1xi1>
      return %5 : tensor<3x1xi1>
    }"""
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    assert_equal(run_text(text, [x]), [np.tan(x.T[:, :1]) < 0.5])


@pytest.mark.parametrize(
    "platforms, chosen", [("tpu cpu ferry", "ferry"), ("cuda tpu cpu", "cpu"), ("tpu cuda", "tpu"), ("cuda", "cuda")]
)
def test_which_platform_is_chosen(tmp_path, platforms, chosen):
    numbers = {name: number for number, name in enumerate(["cpu", "cuda", "tpu", "ferry"])}
    branches = {name: lambda x, number=number: x + number for name, number in numbers.items()}
    function = jax.jit(lambda unused, x: jax.lax.platform_dependent(x, **branches))
    x = jnp.zeros(2, "int32")
    program = jax.export.export(function, platforms=platforms.split())(x, x).serialize()
    assert_equal(run_bytes(tmp_path, program, [x, x]), [x + numbers[chosen]])


def test_the_ops_in_which_exporters_compute_sizes():
    text = """func.func @main(%x: tensor<?x?xf32>, %y: tensor<?xf32>) -> (tensor<?x?xf32>, tensor<1xi64>) {
      %one = arith.constant 1 : index
      %xs = shape.shape_of %x : tensor<?x?xf32> -> tensor<2xindex>
      %ys = shape.shape_of %y : tensor<?xf32> -> tensor<1xindex>
      %fits = shape.cstr_broadcastable %xs, %ys : tensor<2xindex>, tensor<1xindex>
      %wide = shape.assuming %fits -> (tensor<?x?xf32>) {
        %both = shape.broadcast %xs, %ys : tensor<2xindex>, tensor<1xindex> -> tensor<2xindex>
        %0 = stablehlo.dynamic_broadcast_in_dim %x, %both, dims = [0, 1]
          : (tensor<?x?xf32>, tensor<2xindex>) -> tensor<?x?xf32>
        shape.assuming_yield %0 : tensor<?x?xf32>
      }
      %copy = mhlo.copy %wide : tensor<?x?xf32>
      %count = shape.num_elements %xs : tensor<2xindex> -> index
      %columns = tensor.dim %copy, %one : tensor<?x?xf32>
      %product = arith.muli %count, %columns : index
      %is_more = arith.cmpi sgt, %product, %one : index
      %chosen = arith.select %is_more, %product, %one : index
      %number = arith.index_cast %chosen : index to i64
      %list = tensor.from_elements %number : tensor<1xi64>
      return %copy, %list : tensor<?x?xf32>, tensor<1xi64>
    }"""
    x = random((2, 1))
    assert_equal(run_text(text, [x, random(3)]), [x.repeat(3, 1), np.int64([6])])
