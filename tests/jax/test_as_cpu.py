"""What libraries see of Ferry when it stands in XLA's place, and what people use to look inside."""

import gzip
import json

import ferry
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental.layout import Format, Layout
from jax.extend.core import Primitive
from jax.interpreters import mlir

X = np.arange(6, dtype=np.float32).reshape(2, 3)
DESCRIBE = """
    import jax, ferry
    device = jax.devices()[0]
    print(jax.default_backend(), device.platform, device.device_kind, device, repr(device), jax.devices("cpu"))
    print(ferry.serves(), ferry.serves(jax.devices("cpu")[0]), ferry.serves(jax.numpy.ones(1)))
"""


@pytest.mark.parametrize("platforms", ["ferry", "ferry,cpu"])
def test_it_looks_as_xla_does(python, platforms):
    looks, serves = python(DESCRIBE, JAX_PLATFORMS=platforms).stdout.splitlines()
    xla_looks, xla_serves = python(DESCRIBE, JAX_PLATFORMS="cpu,ferry").stdout.splitlines()
    assert (looks, serves, xla_serves) == (xla_looks, "True True True", "False False False")
    assert jax.devices("ferry") == jax.devices("cpu")


def test_rules_and_branches_for_the_cpu():
    jnp.zeros(1)
    double_p = Primitive("double")
    double_p.def_abstract_eval(lambda x: x)
    mlir.register_lowering(double_p, mlir.lower_fun(lambda x: 2 * x, multiple_results=False), platform="cpu")
    assert jax.jit(lambda x: jax.lax.platform_dependent(x, cpu=double_p.bind, tpu=jnp.sin))(3.0) == 6


def test_a_rule_that_calls_python_may_be_imported_late():
    b = jnp.array([2.0, 8.0])
    from jax.experimental.sparse.linalg import spsolve

    assert spsolve(jnp.array([2.0, 4.0]), jnp.array([0, 1]), jnp.array([0, 1, 2]), b).tolist() == [1, 2]


@pytest.mark.parametrize("platforms", [None, ["cpu"], ["ferry"], ["cpu", "ferry"], ["tpu", "ferry"]])
def test_exports(platforms):
    stored = jax.export.export(jax.jit(lambda x: 2 * x), platforms=platforms)(X).serialize()
    np.testing.assert_array_equal(jax.export.deserialize(stored).call(X), 2 * X)


def test_only_an_export_has_xlas_workarounds():
    draw, key = jax.jit(lambda key: jax.random.bits(key, (9,))), jax.random.key(0)
    assert "stablehlo.while" not in draw.lower(key).as_text()
    assert "stablehlo.while" in jax.export.export(draw)(key).mlir_module()


def test_the_bare_cholesky_keeps_the_other_triangle_as_lapack_does():
    assert jax.lax.linalg.cholesky_p.bind(jnp.array([[4.0, 7.0], [2.0, 2.0]])).tolist() == [[2, 7], [1, 1]]


def test_dlpack_shares_memory_both_ways():
    x = jnp.from_dlpack(X)
    assert ferry.serves(x) and x.unsafe_buffer_pointer() == X.ctypes.data
    assert np.from_dlpack(y := x + 1).ctypes.data == y.unsafe_buffer_pointer()


@pytest.mark.parametrize("copy", [None, True])
def test_dlpack_copies_what_it_must(copy):
    misaligned = np.frombuffer(bytearray(b"." + X.tobytes()), X.dtype, offset=1)
    for x in (X.T, X[:1].T, misaligned):
        np.testing.assert_array_equal(jnp.from_dlpack(x, copy=copy) + 0, x)
    assert (jnp.from_dlpack(X, copy=copy).unsafe_buffer_pointer() != X.ctypes.data) == bool(copy)


def test_asarray_need_not_copy():
    x = jnp.arange(64.0)
    assert jnp.asarray(x, copy=False).unsafe_buffer_pointer() == np.asarray(x, copy=False).ctypes.data
    np.testing.assert_array_equal(jnp.asarray(X, copy=False), X)


@pytest.mark.skipif(jax.__version_info__ < (0, 11), reason="jaxlib has them from 0.11")
@pytest.mark.parametrize("dtype", ["float6_e2m3fn", "float6_e3m2fn"])
def test_floats_of_six_bits(dtype):
    narrow = jnp.asarray(X).astype(dtype)
    assert narrow.dtype == dtype and jnp.asarray(np.asarray(narrow)).astype(X.dtype).tolist() == X.tolist()


def test_layouts():
    x = jnp.arange(24.0).reshape(2, 3, 4)
    wanted = Format(Layout(major_to_minor=(2, 0, 1)), x.sharding)
    y = jax.jit(lambda x: x + 1, out_shardings=wanted)(x)
    assert y.format.layout.major_to_minor == jax.device_put(x, wanted).format.layout.major_to_minor == (2, 0, 1)
    assert np.from_dlpack(y).transpose(2, 0, 1).flags.c_contiguous
    for result in (y, np.from_dlpack(y), jax.jit(lambda y: y * 1, in_shardings=wanted)(y), y + 0):
        np.testing.assert_array_equal(result, np.asarray(x) + 1)


def test_costs_before_and_after_compiling():
    lowered = jax.jit(lambda x: x @ x.T).lower(X)
    assert lowered.cost_analysis()["flops"] == lowered.compile().cost_analysis()["flops"] == 24


def test_memory_stats():
    before = jax.devices()[0].memory_stats()["bytes_in_use"]
    x = jnp.zeros(1 << 24).block_until_ready()
    stats = x.device.memory_stats()
    assert stats["bytes_limit"] >= stats["peak_bytes_in_use"] >= stats["bytes_in_use"] > before + x.nbytes // 2


def events_in(folder):
    return json.loads(gzip.decompress(next(folder.rglob("perfetto_trace.json.gz")).read_bytes()))["traceEvents"]


def test_a_trace_has_each_kernels_name_and_line(tmp_path):
    @jax.jit
    def layer(x):
        with jax.named_scope("mix"):
            return jnp.sort(x @ x)

    x = jnp.ones((200, 200))
    layer(x).block_until_ready()
    with jax.profiler.trace(tmp_path, create_perfetto_trace=True):
        layer(x).block_until_ready()
    events = events_in(tmp_path)
    (run,) = (event for event in events if event.get("name") == "jit_layer")
    call = min(event["ts"] for event in events if event.get("name") == "PjitFunction(layer)")
    kernels = {event["name"]: event for event in events if "hlo_op" in event.get("args", {})}
    product = kernels["jit(layer)/mix/dot_general"]
    assert product["args"]["hlo_op"].startswith("dot") and "test_as_cpu.py:" in product["args"]["source"]
    assert "jit(layer)/mix" in product["args"]["scopes"].split()
    assert call <= run["ts"] <= product["ts"] <= run["ts"] + run["dur"] <= call + 5e6
    assert any(name.startswith("jit(layer)/mix/") and name.endswith("sort") for name in kernels)


def test_a_trace_has_the_scopes_of_kernels_that_are_too_short_to_time(tmp_path):
    @jax.jit
    def double(x):
        with jax.named_scope("brief"):
            y = x + x
        with jax.named_scope("fused"):
            return -y

    with jax.profiler.trace(tmp_path, create_perfetto_trace=True):
        double(1.0).block_until_ready()
    (run,) = (event for event in events_in(tmp_path) if event.get("name") == "jit_double")
    assert run["args"]["untimed_scopes"].split() == ["jit(double)/brief", "jit(double)/fused"]


@pytest.mark.parametrize("work", [lambda x, y: x.T * 2, lambda x, y: x @ y])
def test_an_op_that_takes_in_a_transpose_keeps_its_scope(tmp_path, work):
    @jax.jit
    def turned(x, y):
        with jax.named_scope("work"):
            z = work(x, y)
        return z.T

    x = jnp.ones((200, 200))
    with jax.profiler.trace(tmp_path, create_perfetto_trace=True):
        turned(x, x).block_until_ready()
    kernels = [event for event in events_in(tmp_path) if "hlo_op" in event.get("args", {})]
    assert any(event["name"].startswith("jit(turned)/work/") for event in kernels)


def test_sharded_programs_can_be_inspected(python):
    script = """
        import jax, jax.numpy as jnp
        from jax.experimental.custom_partitioning import custom_partitioning
        from jax.sharding import Mesh, NamedSharding, PartitionSpec as P

        double = custom_partitioning(lambda x: 2 * x)
        double.def_partition(partition=None, sharding_rule="i j -> i j")

        @jax.jit
        def run(x):
            jax.debug.inspect_array_sharding(x.T, callback=lambda sharding: print(sharding.spec[1]))
            jax.debug.callback(lambda part: print(part.shape), x, partitioned=True)
            return double(x)

        x = jax.device_put(jnp.ones((4, 3)), NamedSharding(Mesh(jax.devices(), "rows"), P("rows")))
        print(run(x).sum())
    """
    printed = python(script, JAX_PLATFORMS="ferry", JAX_NUM_CPU_DEVICES="2", PYTHONUNBUFFERED="").stdout
    assert "".join(printed.split()) == "rows(2,3)(2,3)24.0"


def test_a_misspelt_compiler_option_is_named():
    assert jax.jit(jnp.negative, compiler_options={"xla_embed_ir_in_executable": True})(1) == -1
    with pytest.raises(jax.errors.JaxRuntimeError, match="No such compile option: 'embed_ir'"):
        jax.jit(jnp.negative, compiler_options={"embed_ir": True})(1)


def test_a_hint_to_xlas_scheduler_changes_nothing():
    def hinted(x):
        jax.ffi.ffi_call("control_dep", (), has_side_effect=True)(x + 1, x * 2)
        return x + 1

    np.testing.assert_array_equal(jax.jit(hinted)(X), X + 1)


def test_ragged_dot_reaches_the_compiler_whole_unless_it_is_batched():
    x, w, sizes = np.ones((300, 40), np.float32), np.arange(5, dtype=np.float32), np.int32([7, 0, 200, 1, 50])
    w = np.broadcast_to(w[:, None, None], (5, 40, 30))
    want = np.zeros((300, 30))
    want[:258] = 40 * np.repeat(np.arange(5), sizes)[:, None]
    whole = jax.jit(jax.lax.ragged_dot)
    assert "chlo.ragged_dot" in whole.lower(x, w, sizes).as_text()
    np.testing.assert_array_equal(whole(x, w, sizes), want)
    np.testing.assert_array_equal(jax.vmap(whole)(x[None], w[None], sizes[None]), want[None])
