"""all_reduce beside XLA:CPU, in one process and across two, and a data-parallel step on one device and on two."""

import argparse
import functools
import json
import os
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from benchmarks.workloads import WORKLOADS

SIZES = {"4 KiB": (4 << 10, 2000), "64 MiB": (64 << 20, 10)}


def seconds_of(call: Callable[[], object], calls: int, warm_up: int = 3) -> float:
    """The median. All processes must make the same number of calls."""
    times = []
    for _ in range(warm_up + calls):
        start = time.perf_counter()
        jax.block_until_ready(call())
        times.append(time.perf_counter() - start)
    return statistics.median(times[warm_up:])


def time_all_reduce() -> dict[str, float]:
    mesh, rows = Mesh(np.array(jax.devices()), ("x",)), PartitionSpec("x")
    total = jax.jit(jax.shard_map(lambda x: jax.lax.psum(x, "x"), mesh=mesh, in_specs=rows, out_specs=PartitionSpec()))
    seconds = {}
    for name, (size, calls) in SIZES.items():
        x = jax.make_array_from_callback(
            (2, size // 4), NamedSharding(mesh, rows), np.ones((2, size // 4), "f").__getitem__
        )
        seconds[name] = seconds_of(functools.partial(total, x), calls)
    return seconds


def time_step() -> dict[str, float]:
    """The two take turns call by call, since a shared machine's speed drifts."""
    function, (parameters, *batch) = WORKLOADS["mlp_train_step"].build(np.random.default_rng(0), 16)

    def step_on(count: int) -> Callable[[], object]:
        mesh = Mesh(np.array(jax.devices()[:count]), ("x",))
        return functools.partial(
            jax.jit(function),
            jax.device_put(parameters, NamedSharding(mesh, PartitionSpec())),
            *jax.device_put(batch, NamedSharding(mesh, PartitionSpec("x"))),
        )

    steps = step_on(1), step_on(2)
    one, two = np.median([[seconds_of(step, 1, warm_up=0) for step in steps] for _ in range(100)], 0)
    return {"one": one, "two": two}


def measure(job: str, platform: str, processes: int) -> dict[str, float]:
    """Runs a job on two devices, with a thread each."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    environment = os.environ | {
        "JAX_PLATFORMS": platform,
        "JAX_NUM_CPU_DEVICES": str(2 // processes),
        "FERRY_NUM_THREADS": str(2 // processes),
        "FERRY_BIND_ADDRESS": "127.0.0.1",
    }
    command = [sys.executable, "-m", "benchmarks.collectives", "--worker", job, address, str(processes)]
    workers = [subprocess.Popen([*command, str(i)], env=environment, stdout=subprocess.PIPE) for i in range(processes)]
    outputs = [worker.communicate()[0] for worker in workers]
    seconds: dict[str, float] = json.loads(outputs[0].splitlines()[-1])
    return seconds


def work(job: str, address: str, processes: str, process: str) -> None:
    if int(processes) > 1:
        jax.distributed.initialize(address, int(processes), int(process), coordinator_bind_address=address)
    print(json.dumps(time_step() if job == "step" else time_all_reduce()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="the rivals take turns, and the median round counts")
    parser.add_argument("--worker", nargs=4, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        return work(*options.worker)

    def report(label: str, slow: float, fast: float) -> None:
        print(f"| {label} | {slow * 1e6:.0f} | {fast * 1e6:.0f} | {slow / fast:.2f}x |", flush=True)

    print("| all_reduce on two devices | XLA:CPU, µs | Ferry, µs | Ratio |\n| --- | --: | --: | --: |")
    for place, processes in (("in one process", 1), ("across two", 2)):
        rounds = [[measure("sum", name, processes) for name in ("cpu", "ferry")] for _ in range(options.rounds)]
        for size in SIZES:
            report(f"{size} {place}", *np.median([[side[size] for side in each] for each in rounds], 0))
    print("\n| Ferry, a thread for each device | One device, µs | Two, µs | Ratio |\n| --- | --: | --: | --: |")
    report("A training step on a batch of 2,048", *measure("step", "ferry", 1).values())


if __name__ == "__main__":
    main()
