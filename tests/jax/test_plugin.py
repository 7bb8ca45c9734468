"""The PJRT plugin through JAX: arrays, dispatch, executables and interrupts."""

import gc
import weakref

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from jax.experimental import io_callback, serialize_executable

TYPES = ["bool", "int8", "uint16", "int32", "uint64", "float16", "float32", "float64", "complex64", "complex128"]
TYPES += [ml_dtypes.int4, ml_dtypes.uint2, ml_dtypes.float4_e2m1fn, ml_dtypes.float8_e4m3fn, ml_dtypes.bfloat16]
VIEWS = [
    lambda x: x,
    lambda x: x.T,
    lambda x: x.transpose(1, 0, 2),
    lambda x: x[::-1, 1::3, ::-2],
    lambda x: np.broadcast_to(x[0, :, :1], (2, 37, 5)),
    lambda x: x[:, :0],
    lambda x: x[1, 2, 3, ...],
]


def aligned(count):
    memory = np.zeros(count + 16, np.float32)
    return memory[-memory.ctypes.data % 64 // 4 :][:count]


def spin(count):
    return jax.lax.fori_loop(0, count, lambda i, x: jnp.sin(x) + 1, 0.0)


@pytest.mark.parametrize("dtype", TYPES)
def test_arrays_of_any_type_and_strides_go_there_and_back(dtype):
    whole = np.random.default_rng(0).integers(0, 4, (3, 37, 41)).astype(dtype)
    with jax.enable_x64():
        for view in VIEWS:
            back = np.asarray(jax.device_put(view(whole)))
            assert (back.dtype, back.shape) == (whole.dtype, view(whole).shape)
            assert back.tobytes() == view(whole).tobytes()
        assert np.asarray(jnp.flip(whole.T, 0)).tobytes() == whole.T[::-1].tobytes()


def test_aligned_memory_is_borrowed_and_then_given_back():
    host = aligned(1000)
    x = jax.device_put(host)
    assert x.unsafe_buffer_pointer() == host.ctypes.data == np.asarray(x).ctypes.data
    memory = weakref.ref(host.base)
    del host
    assert memory() is not None
    del x
    gc.collect()
    assert memory() is None


def test_donation_never_changes_memory_that_numpy_can_see():
    increment = jax.jit(lambda x: x + 1, donate_argnums=0)
    host = aligned(1000)
    borrowed = jax.device_put(host)
    owned = increment(borrowed)
    assert borrowed.is_deleted()
    view = np.asarray(owned)
    assert set(increment(owned).tolist()) == {2}
    assert (set(host), set(view)) == ({0}, {1})


def test_a_chain_of_long_runs_stays_in_one_buffer():
    step = jax.jit(lambda x: x + spin(300_000), donate_argnums=0)
    x = jnp.zeros(1000) + 0
    address = x.unsafe_buffer_pointer()
    for _ in range(5):
        x = step(x)
    assert x.unsafe_buffer_pointer() == address
    np.testing.assert_allclose(x, 5 * spin(300_000), rtol=1e-6)


def test_an_array_cannot_be_both_donated_and_read():
    x = jnp.arange(4.0)
    with pytest.raises((ValueError, jax.errors.JaxRuntimeError), match="same buffer is also argument 1"):
        jax.jit(jnp.add, donate_argnums=0)(x, x)
    assert x.tolist() == [0, 1, 2, 3]


def test_memory_kinds():
    device = jax.devices()[0]
    pinned = jax.sharding.SingleDeviceSharding(device, memory_kind="pinned_host")
    moved = jax.device_put(jnp.arange(3), pinned)
    computed = jax.jit(lambda x: 2 * x, out_shardings=pinned)(jnp.arange(3))
    assert moved.sharding.memory_kind == computed.sharding.memory_kind == "pinned_host"
    assert (moved.tolist(), computed.tolist()) == ([0, 1, 2], [0, 2, 4])


def test_analyses():
    x = jnp.ones((32, 32))
    compiled = jax.jit(lambda a, b: (a @ b, a + 1), donate_argnums=0).lower(x, x).compile()
    assert compiled.cost_analysis()["flops"] == pytest.approx(2 * 32**3, rel=0.05)
    memory = compiled.memory_analysis()
    assert (memory.argument_size_in_bytes, memory.output_size_in_bytes) == (8192, 8192)
    assert memory.alias_size_in_bytes == 4096
    assert [output.layout.major_to_minor for output in compiled.output_formats] == [(0, 1), (0, 1)]


def test_an_executable_is_serialized_with_its_constants():
    table = np.arange(1000.0, dtype=np.float32)
    compiled = jax.jit(lambda x: x * table).lower(2.0).compile()
    loaded = serialize_executable.deserialize_and_load(*serialize_executable.serialize(compiled))
    np.testing.assert_array_equal(loaded(3.0), 3 * table)


@pytest.mark.parametrize("size", [4, 100_000])
def test_a_callback_may_keep_its_arguments(size):
    kept = []
    jax.lax.map(lambda i: io_callback(kept.append, None, jnp.full(size, i), ordered=True), jnp.arange(20))
    jax.effects_barrier()
    assert [set(np.asarray(x)) for x in kept] == [{i} for i in range(20)]


def test_programs_that_share_kernels_stay_apart():
    for shape in [(6, 50), (50, 6), (300,), (5000, 6)]:
        x = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
        for constant in (2.0, 3.0):
            scaled, total = jax.jit(lambda x, constant=constant: (x * constant, jnp.max(x[::2]) + constant))(x)
            np.testing.assert_array_equal(scaled, x * constant)
            assert total == x[::2].max() + constant


def test_errors_are_exceptions():
    with pytest.raises(jax.errors.JaxRuntimeError, match="unknown target @nowhere"):
        jax.ffi.ffi_call("nowhere", jax.ShapeDtypeStruct((), np.float32))(1.0)
    with pytest.raises(jax.errors.JaxRuntimeError, match="RESOURCE_EXHAUSTED"):
        jnp.ones((1 << 20, 1 << 20)).block_until_ready()
    assert jnp.ones(3).sum() == 3


ENDLESS = """
    import os, signal, threading
    import jax, jax.numpy as jnp

    @jax.jit
    def count_to(limit):
        def step(x):
            {effect}
            return jnp.minimum(x + 1, 9.0)
        return jax.lax.while_loop(lambda x: x < limit, step, 0.0)
"""


@pytest.mark.parametrize(
    ("effect", "calls_before"),
    [("pass", 0), ("pass", 5), ("jax.debug.callback(lambda x: None, x)", 0)],
    ids=["enqueued", "inline", "callback"],
)
def test_ctrl_c_ends_a_loop_and_leaves_the_device_usable(python, effect, calls_before):
    script = f"""
    for _ in range({calls_before}):
        count_to(3.0).block_until_ready()
    count_to.lower(3.0).compile()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(2, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        float(count_to(10.0))
    except KeyboardInterrupt:
        print(count_to(4.0))
    """
    assert python(ENDLESS.format(effect=effect) + script, JAX_PLATFORMS="ferry,cpu").stdout == "4.0\n"


def test_a_long_run_does_not_hold_up_its_caller_or_the_exit(python):
    script = ENDLESS.format(effect="pass") + "    print(count_to(10.0).is_ready())"
    assert python(script, JAX_PLATFORMS="ferry,cpu").stdout == "False\n"
