"""The PJRT plugin through JAX: arrays, dispatch, executables and interrupts."""

import gc
import weakref

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from jax import lax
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


@pytest.mark.parametrize(
    "function, copies",
    [
        (lambda x: jnp.fft.irfft2(jnp.fft.rfft2(x) * 2), 1),
        (lambda x: jnp.abs(jnp.fft.fft2(lax.complex(x + 1, 2 * x))), 2),
        (lambda x: jnp.linalg.cholesky(x).sum(), 1.6),
    ],
)
def test_routines_work_in_place(function, copies):
    x = jnp.ones((512, 512))
    assert jax.jit(function).lower(x).compile().memory_analysis().temp_size_in_bytes < (copies + 0.1) * x.nbytes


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


def test_a_saved_executable_keeps_its_devices(python):
    script = """
        import jax, numpy as np
        from jax.experimental.serialize_executable import deserialize_and_load, serialize
        for devices in jax.devices()[2:3], jax.devices()[:0:-2]:
            x = jax.device_put(np.arange(4.0), jax.NamedSharding(jax.sharding.Mesh(devices, "x"), jax.P("x")))
            compiled = jax.jit(lambda x: x - x.mean()).lower(x).compile()
            loaded = deserialize_and_load(*serialize(compiled), execution_devices=devices)
            print([(shard.device.id, shard.data.tolist()) for shard in loaded(x).addressable_shards])
    """
    assert python(script, JAX_PLATFORMS="ferry,cpu", FERRY_NUM_DEVICES="4").stdout.splitlines() == [
        "[(2, [-1.5, -0.5, 0.5, 1.5])]",
        "[(3, [-1.5, -0.5]), (1, [0.5, 1.5])]",
    ]


def test_rng_advances_and_a_seed_repeats_the_sequence(python):
    script = """
        import jax
        draw = jax.jit(lambda x: jax.lax.rng_uniform(x, 1.0, (4,)))
        for device in jax.devices() * 2:
            print(draw(jax.device_put(0.0, device)))
    """
    variables = {"JAX_PLATFORMS": "ferry,cpu", "FERRY_NUM_DEVICES": "2"}
    first, again, free = (python(script, **variables, FERRY_SEED=seed).stdout.splitlines() for seed in ("3", "3", ""))
    assert first == again and len({*first, *free}) == 8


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
    with pytest.raises(jax.errors.JaxRuntimeError, match="custom call @nowhere"):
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


def test_ctrl_c_ends_loops_that_run_at_the_same_time(python):
    script = """
    import os, signal, threading
    import jax, jax.numpy as jnp

    @jax.jit
    def climb(starts, limit):
        def step(x):
            return jnp.minimum(x + 1 + jnp.sin(x) ** 2, 9.0)
        return sum(jax.lax.while_loop(lambda x: x[0] < limit, step, x) for x in starts).max()

    starts = jnp.zeros((2, 1024))
    climb(starts, 3.0).block_until_ready()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        float(climb(starts, 10.0))
    except KeyboardInterrupt:
        print(climb(starts, 9.0))
    """
    assert python(script, JAX_PLATFORMS="ferry,cpu").stdout == "18.0\n"


def test_ctrl_c_just_after_a_callback_has_finished_is_its_error():
    from ferry._jax.handlers import _call_python

    errors = []

    def finish(call, error):
        errors.append(error)
        if error is None:
            raise KeyboardInterrupt

    _call_python(lambda: (), b"", b"", finish, 0)
    assert errors[-1].endswith(b"KeyboardInterrupt")


# The run ends only when the program has dealt with Ctrl-C and has waited well past the plugin's grace.
UNTIL_RELEASED = """
    import os, signal, threading, time
    import jax, jax.numpy as jnp, numpy as np

    memory = np.zeros(32, np.float32)
    released = memory[-memory.ctypes.data % 64 // 4 :][:16]

    def train(weights, released):
        return jax.lax.while_loop(lambda w: released[w[0].astype(int)] == 0, lambda w: w * 0.5, weights) + 1

    def interrupt(times):
        for _ in range(times):
            time.sleep(1)
            os.kill(os.getpid(), signal.SIGINT)
        time.sleep(1)
        released[0] = 1

    signal.signal(signal.SIGINT, {handler})
    weights = jax.jit(train, donate_argnums={donated})(jnp.zeros(1000), jax.device_put(released))
    interrupter = threading.Thread(target=interrupt, args=[{times}])
    interrupter.start()
    while not released[0]:
        try:
            time.sleep(0.05)
        except KeyboardInterrupt:
            pass
    try:
        print(weights[0].item())
    except jax.errors.JaxRuntimeError as error:
        print("Ctrl-C" in str(error))
"""


@pytest.mark.parametrize(
    ("handler", "donated", "times", "outcome"),
    [
        ("lambda *_: None", 0, 2, "1.0"),
        ("lambda *_: signal.signal(signal.SIGINT, signal.default_int_handler)", (), 1, "1.0"),
        ("signal.default_int_handler", 0, 1, "1.0"),
        ("signal.default_int_handler", 0, 2, "True"),
    ],
    ids=["own_handler", "handler_for_one_time", "donated", "donated_twice"],
)
def test_ctrl_c_loses_nothing_that_the_program_may_want(python, handler, donated, times, outcome):
    done = python(UNTIL_RELEASED.format(handler=handler, donated=donated, times=times), JAX_PLATFORMS="ferry,cpu")
    assert done.stdout == outcome + "\n"
    assert ("Ctrl-C again" in done.stderr) == (handler == "signal.default_int_handler")


def test_a_long_run_does_not_hold_up_its_caller_or_the_exit(python):
    script = ENDLESS.format(effect="pass") + "    print(count_to(10.0).is_ready())"
    assert python(script, JAX_PLATFORMS="ferry,cpu").stdout == "False\n"


def test_work_on_captured_arrays_follows_the_arrays():
    """The newest JAX passes them as arguments, and what is prepared from them must not outlast them."""
    x = np.ones((16, 128), np.float32)
    for seed in range(3):
        weights = np.random.default_rng(seed).standard_normal((128, 256), np.float32)
        function = jax.jit(lambda x, weights=weights: x @ jnp.tanh(weights))
        for _ in range(2):
            np.testing.assert_allclose(function(x), x @ np.tanh(weights), atol=1e-4)


def test_a_captured_parameter_that_gets_other_memory_is_prepared_again():
    text = """!m = tensor<256x256xf32>
    func.func @main(%w: !m {jax.const = true}, %x: !m) -> !m {
      %t = stablehlo.tanh %w : !m
      %y = stablehlo.add %t, %x : !m
      return %y : !m
    }"""
    device = jax.devices("ferry")[0]
    executable = device.client.compile_and_load(text, [device])
    assert b"main.prepare" in device.client.serialize_executable(executable)
    x = jax.device_put(np.ones((256, 256), np.float32), device)
    for value in (0.5, 1.0, 0.5, -2.0):
        (y,) = executable.execute([x * value, x])
        np.testing.assert_allclose(y, np.tanh(value) + 1, atol=1e-6)
