"""Jobs of two processes, on loopback."""

import os
import socket
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/jax/data_parallel.py"
SIMULATOR = ROOT / "bazel-bin/runtime/cuda/testing"

PRELUDE = """
import os, sys, jax, numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec as P
address, process = sys.argv[2], int(sys.argv[6])
jax.distributed.initialize(address, 2, process, coordinator_bind_address=address)
mesh = Mesh(np.array(jax.devices()), ("x",))

def on_each(function, x):
    shards = jax.make_array_from_callback(x.shape, NamedSharding(mesh, P("x")), lambda part: x[part])
    result = jax.jit(jax.shard_map(function, mesh=mesh, in_specs=P("x"), out_specs=P("x")))(shards)
    return [(shard.index, np.asarray(shard.data)) for shard in result.addressable_shards]

def leave(message):
    print(message, flush=True)
    os._exit(0)  # JAX's shutdown would wait for the other process.
"""


@pytest.fixture
def job(tmp_path):
    """Starts two processes, with these arguments and environment variables."""
    processes = []

    def start(*arguments, **variables):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            address = f"127.0.0.1:{probe.getsockname()[1]}"
        environment = os.environ | {"JAX_PLATFORMS": "ferry", "TMPDIR": str(tmp_path)}
        for process in "01":
            command = [sys.executable, *arguments, "--coordinator", address, "--processes", "2", "--process", process]
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
            processes.append(subprocess.Popen(command, env=environment | variables, text=True, **pipes))
        return processes[-2:]

    yield start
    for process in processes:
        process.kill()
        process.communicate()


def script(text):
    return "-c", PRELUDE + textwrap.dedent(text)


def output_of(process):
    out, errors = process.communicate(timeout=120)
    assert process.returncode == 0, errors[-3000:]
    return out


def losses_in(output):
    return [float(line.split()[-1]) for line in output.splitlines() if line.startswith("step")]


def test_two_processes_train_as_one_does(job, python):
    processes = job(EXAMPLE)
    alone = losses_in(python(f"import runpy; runpy.run_path({str(EXAMPLE)!r})['main']()", JAX_PLATFORMS="ferry").stdout)
    first, second = (losses_in(output_of(process)) for process in processes)
    assert first == second and len(alone) == 50 and alone[-1] < alone[0] / 5
    np.testing.assert_allclose(first, alone, rtol=1e-4)


GPUS = {"JAX_PLATFORMS": "ferry_cuda", "LD_LIBRARY_PATH": str(SIMULATOR), "FERRY_SIMULATED_GPUS": "2"}


@pytest.mark.parametrize(("variables", "large"), [({"FERRY_NUM_DEVICES": "2"}, 1_500_004), (GPUS, 20_004)])
def test_collectives_among_two_devices_of_each_process(job, variables, large):
    text = f"""
        for size in (8, {large}):
            x = np.random.default_rng(0).normal(size=(4, size)).astype(np.float32)
            total = np.tile(x[0] + x[1] + x[2] + x[3], (4, 1))
            for function, want in [
                (lambda a: lax.psum(a, "x"), total),
                (lambda a: lax.pmax(a, "x"), np.tile(x.max(0), (4, 1))),
                (lambda a: lax.psum_scatter(a, "x", scatter_dimension=1, tiled=True), total[0].reshape(4, -1)),
                (lambda a: lax.all_gather(a, "x", axis=1, tiled=True), np.tile(x.ravel(), (4, 1))),
                (lambda a: lax.ppermute(a, "x", [(0, 1), (1, 2), (2, 3), (3, 0)]), np.roll(x, 1, 0)),
                (lambda a: lax.all_to_all(a, "x", 1, 1, tiled=True), x.reshape(4, 4, -1).swapaxes(0, 1).reshape(4, -1)),
            ]:
                for index, shard in on_each(function, x):
                    np.testing.assert_array_equal(shard, want[index])
        print(jax.device_count(), jax.local_device_count())
    """
    assert [output_of(process) for process in job(*script(text), **variables)] == ["4 2\n"] * 2


def test_a_send_between_gpus_holds_up_nothing_while_it_waits_for_its_recv(job):
    text = """
        def exchange(a):
            ring = [(0, 1), (1, 0)]
            token = lax.psend(a, "x", ring)
            total = lax.psum(a, "x")
            return 10 * total + lax.precv(token, jax.ShapeDtypeStruct(a.shape, a.dtype), "x", ring)
        for _ in range(2):
            print(on_each(exchange, np.float32([1, 2]))[0][1])
    """
    outputs = [output_of(process) for process in job(*script(text), **GPUS | {"FERRY_SIMULATED_GPUS": "1"})]
    assert outputs == ["[32.]\n" * 2, "[31.]\n" * 2]


def test_a_gpu_whose_peer_never_comes_times_out(job):
    text = """
        import time
        try:
            time.sleep(100) if process else on_each(lambda a: lax.all_to_all(a, "x", 0, 0), np.ones(4, np.float32))
        except Exception as error:
            leave(error)
    """
    waiting, _ = job(*script(text), FERRY_COLLECTIVE_TIMEOUT="8", **GPUS | {"FERRY_SIMULATED_GPUS": "1"})
    assert "did not take part in time" in output_of(waiting)


@pytest.mark.parametrize(("bind_address", "host"), [("", "127.0.0.1"), ("127.0.0.2", "127.0.0.2")])
def test_a_job_on_one_machine_keeps_to_loopback_and_leaves_no_port_open(job, bind_address, host):
    text = """
        import contextlib, socket
        on_each(lambda a: lax.psum(a, "x"), np.ones(2, np.float32))
        for number in map(int, os.listdir("/proc/self/fd")):
            with contextlib.suppress(OSError), socket.fromfd(number, socket.AF_INET, socket.SOCK_STREAM) as own:
                if own.getsockopt(socket.SOL_SOCKET, socket.SO_DOMAIN) == socket.AF_UNIX:
                    continue
                listens = own.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN)
                near, far = own.getsockname(), None if listens else own.getpeername()
                if int(address.split(":")[1]) not in (near[1], far and far[1]):  # Those are JAX's.
                    print("listens on" if listens else "connected on", (far if process else near)[0])
        on_each(lambda a: lax.psum(a, "x"), np.ones(2, np.float32))
    """
    outputs = [output_of(process) for process in job(*script(text), FERRY_BIND_ADDRESS=bind_address)]
    assert outputs == [f"connected on {host}\n"] * 2


def test_the_survivor_of_a_killed_process_gets_an_error(job):
    text = """
        try:
            while True:
                on_each(lambda a: lax.psum(a, "x"), np.ones(2, np.float32))
                print("running", flush=True)
        except Exception as error:
            leave(error)
    """
    survivor, victim = job(*script(text))
    assert victim.stdout.readline() == "running\n"
    victim.kill()
    assert "all_reduce of f32[1]: another process has failed" in output_of(survivor)


@pytest.mark.parametrize(
    ("function", "messages"),
    [
        ("lax.psum(a, 'x') if process else lax.pmax(a, 'x')", ["does not answer"] * 2),
        ("lax.psum(a + ferry.recv('batch', a), 'x')", ["another process has failed", "bad batch"]),
    ],
)
def test_a_mismatch_or_a_failure_is_an_error_in_both(job, function, messages):
    text = f"""
        import ferry, time
        def batch():
            assert process == 0, "bad batch"
            return np.ones(1, np.float32)
        try:
            with ferry.channels(feed={{"batch": batch}}):
                on_each(lambda a: {function}, np.ones(2, np.float32))
        except Exception as error:
            time.sleep(1)  # The other must not learn of it from this one's end.
            leave(error)
    """
    processes = job(*script(text), FERRY_COLLECTIVE_TIMEOUT="8")
    for process, message in zip(processes, messages, strict=True):
        assert message in output_of(process)
