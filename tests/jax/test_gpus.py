"""The platform ferry_cuda, on simulated GPUs."""

from pathlib import Path

import pytest

SIMULATOR = Path(__file__).parents[2] / "bazel-bin/runtime/cuda/testing"
GPUS = {"JAX_PLATFORMS": "ferry_cuda,cpu", "LD_LIBRARY_PATH": str(SIMULATOR), "FERRY_SIMULATED_GPUS": "3"}


@pytest.mark.parametrize("peers", ["0", "1"])
def test_arrays_move_between_gpus(python, peers):
    script = """
        import jax, numpy as np
        from jax.sharding import Mesh, PartitionSpec as P
        x = jax.device_put(jax.device_put(np.arange(6.0), jax.devices()[2]), jax.devices()[1])
        mesh = Mesh(np.array(jax.devices()), ("x",))
        total = jax.jit(jax.shard_map(lambda a: jax.lax.psum(a, "x"), mesh=mesh, in_specs=P("x"), out_specs=P()))
        print(x + 1, total(np.arange(6.0)))
    """
    assert python(script, FERRY_SIMULATED_PEERS=peers, **GPUS).stdout == "[1. 2. 3. 4. 5. 6.] [6. 9.]\n"


def test_only_the_visible_gpus_are_used(python):
    script = """
        import jax
        jax.config.update("jax_cuda_visible_devices", "2,0")
        numbers = [(device.id, device.local_hardware_id) for device in jax.devices()]
        print(numbers, jax.numpy.ones(3).__dlpack_device__()[1])
    """
    assert python(script, **GPUS).stdout == "[(0, 2), (1, 0)] 2\n"


def test_arrays_are_lent_without_copies_and_counted(python):
    script = """
        import jax, numpy as np
        device = jax.devices()[1]
        x = jax.device_put(np.arange(1 << 18, dtype=np.float32), device) * 2
        y = jax.dlpack.from_dlpack(x)
        described = x.__cuda_array_interface__
        assert y.device == device and y.unsafe_buffer_pointer() == x.unsafe_buffer_pointer() == described["data"][0]
        assert described["shape"] == x.shape and described["typestr"] == "<f4"
        stats = device.memory_stats()
        assert x.nbytes <= stats["bytes_in_use"] <= stats["peak_bytes_in_use"] < stats["bytes_limit"]
        print((y + 1)[:3], device.get_stream_for_external_ready_events() != 0)
    """
    assert python(script, **GPUS).stdout == "[1. 3. 5.] True\n"
