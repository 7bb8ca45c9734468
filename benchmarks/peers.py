"""Times Ferry beside IREE, and on the dense group beside ONNX Runtime. Ratios are the peer's run time over Ferry's.

The peers are not among the tests' packages: see docs/performance.md.
"""

import importlib
import os
from collections.abc import Callable

import jax
import numpy as np

from benchmarks.case import Arrays, Case, chosen, median_seconds, parser

# A call that returns the results, and one to time.
Calls = tuple[Callable[[], Arrays], Callable[[], object]]


def iree(case: Case) -> Calls:
    compiler, runtime = importlib.import_module("iree.compiler"), importlib.import_module("iree.runtime")
    code = compiler.compile_str(
        jax.export.export(case.jitted, platforms=["ferry"])(*case.inputs).mlir_module(),
        input_type="stablehlo",
        target_backends=["llvm-cpu"],
        extra_args=["--iree-llvmcpu-target-cpu=host", "--iree-opt-level=O3", "--iree-opt-data-tiling"],
    )
    config = runtime.Config("local-task")
    module = runtime.load_vm_module(runtime.VmModule.copy_buffer(config.vm_instance, code), config)
    inputs = [runtime.asdevicearray(config.device, x) for x in case.inputs]
    return (lambda: [x.to_host() for x in jax.tree.leaves(module.main(*inputs))]), lambda: module.main(*inputs)


def onnx_runtime(case: Case) -> Calls:
    converter, runtime = importlib.import_module("jax2onnx"), importlib.import_module("onnxruntime")
    model = converter.to_onnx(case.function, [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in case.inputs])
    options = runtime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    session = runtime.InferenceSession(model.SerializeToString(), options)
    feeds = {spec.name: np.asarray(x) for spec, x in zip(session.get_inputs(), case.inputs, strict=True)}
    return (lambda: session.run(None, feeds)), lambda: session.run(None, feeds)


def ratio(peer: Callable[[Case], Calls], case: Case, rounds: int) -> str:
    ferry = case.compile("ferry")
    try:
        results, call = peer(case)
        case.check(results(), ferry.results())
    except Exception as error:  # each peer has its own kinds
        return f"fails: {' '.join(str(error).split())[:60]}"
    return f"{np.median([median_seconds(call) / ferry.run_seconds() for _ in range(rounds)]):.2f}x"


def main() -> None:
    options = parser(__doc__).parse_args()
    jax.config.update("jax_platforms", "cpu,ferry")
    print("| Workload | IREE | ONNX Runtime |\n| --- | --: | --: |")
    for workload in chosen(options.names):
        case = Case(workload)
        dense = ratio(onnx_runtime, case, options.rounds) if workload.group == "dense" else ""
        print(f"| {workload.name} | {ratio(iree, case, options.rounds)} | {dense} |", flush=True)


if __name__ == "__main__":
    main()
