"""Programs of several devices through `ferry run`: each collective against NumPy, in every mode of its groups."""

import subprocess

import numpy as np
import pytest
from harness import FERRY, SIMULATOR_ENVIRONMENT, integers, random, run_text

CHANNEL = "channel_handle = #stablehlo.channel_handle<handle = 1, type = 0>"
TYPES = {
    "float32": "f32",
    "float64": "f64",
    "float16": "f16",
    "int64": "i64",
    "int8": "i8",
    "complex64": "complex<f32>",
}


def type_of(x):
    return f"tensor<{''.join(f'{size}x' for size in x.shape)}{TYPES[x.dtype.name]}>"


def table(rows):
    return f"dense<{np.asarray(rows).tolist()}> : tensor<{len(rows)}x{len(rows[0])}xi64>"


def combiner(name, x):
    scalar = type_of(x.flat[0])
    return f"""({{ ^bb0(%a: {scalar}, %b: {scalar}):
      %c = stablehlo.{name} %a, %b : {scalar}
      stablehlo.return %c : {scalar} }})"""


def program(x, ops):
    """Each op is its name, its region and attributes, and what all devices should get from it."""
    results = [type_of(want[0]) for _, _, want in ops]
    lines = [
        f'%{i} = "stablehlo.{name}"(%x) {rest} : ({type_of(x[0])}) -> {result}'
        for i, ((name, rest, _), result) in enumerate(zip(ops, results, strict=True))
    ]
    returned = ", ".join(f"%{i}" for i in range(len(ops)))
    body = "\n".join([*lines, f"return {returned} : {', '.join(results)}"])
    return f"func.func @main(%x: {type_of(x[0])}) -> ({', '.join(results)}) {{\n{body}\n}}"


def check(x, ops, replicas, partitions=1, device="cpu"):
    flags = ["--replicas", str(replicas), "--partitions", str(partitions)]
    got = run_text(program(x, ops), [x if len(x) > 1 else x[0]], flags=flags, device=device)
    for (name, rest, want), result in zip(ops, got, strict=True):
        np.testing.assert_array_equal(result.reshape(want.shape), want, err_msg=f"{name} {rest}")


def within(groups, x, function):
    """`function` takes a group's arrays and a position in it. A device in no group gets zeros."""
    results = {device: function(list(x[group]), i) for group in groups for i, device in enumerate(group)}
    zeros = np.zeros_like(results[groups[0][0]])
    return np.stack([results.get(device, zeros) for device in range(len(x))])


def total(arrays, _=None):
    return sum(arrays[1:], arrays[0])


def reductions(x, groups, attributes):
    size = len(groups[0])
    return [
        ("all_reduce", f"{combiner('add', x)} {{{attributes}}}", within(groups, x, total)),
        (
            "reduce_scatter",
            f"{combiner('add', x)} {{scatter_dimension = 1, {attributes}}}",
            within(groups, x, lambda arrays, i: np.split(total(arrays), size, 1)[i]),
        ),
        ("all_gather", f"{{all_gather_dim = 1, {attributes}}}", within(groups, x, lambda a, _: np.concatenate(a, 1))),
    ]


def moves(x, groups, attributes):
    size = len(groups[0])
    dims = f"split_dimension = 1, concat_dimension = 0, split_count = {size}"
    dealt = within(groups, x, lambda arrays, i: np.concatenate([np.split(a, size, 1)[i] for a in arrays]))
    return [
        ("all_to_all", f"{{{dims}, {attributes}}}", dealt),
        ("collective_broadcast", f"{{{attributes}}}", within(groups, x, lambda arrays, _: arrays[0])),
    ]


def permutation(x, pairs, attributes):
    want = np.zeros_like(x)
    for source, target in pairs:
        want[target] = x[source]
    return [("collective_permute", f"{{{attributes}}}", want)]


def everything(x, groups):
    attributes = f"replica_groups = {table(groups)}"
    pairs = [[i, (i + 1) % len(x)] for i in range(max(len(x) - 1, 1))]
    shifted = permutation(x, pairs, f"source_target_pairs = {table(pairs)}")
    return reductions(x, groups, attributes) + moves(x, groups, attributes) + shifted


@pytest.mark.parametrize("dtype", ["f32", "f16", "i8", "c64"])
@pytest.mark.parametrize("devices", [1, 2, 4, 8])
def test_each_collective_matches_numpy_to_the_bit(devices, dtype):
    x = random((devices, 3, 16), dtype)
    order = np.random.default_rng(0).permutation(devices)
    for count in {1, max(devices // 2, 1), min(devices, 2)}:
        check(x, everything(x, order.reshape(count, -1).tolist()), devices)


def test_collectives_between_simulated_gpus(monkeypatch):
    monkeypatch.setitem(SIMULATOR_ENVIRONMENT, "FERRY_SIMULATED_GPUS", "4")
    x = random((4, 3, 16))
    check(x, everything(x, [[2, 0, 3, 1]]), 4, device="cuda")


@pytest.mark.parametrize(("devices", "size"), [(3, 100_003), (40, 5)])
def test_large_and_odd_reductions(devices, size):
    x, groups = random((devices, size), "f64"), [list(range(devices))]
    attributes = f"{{replica_groups = {table(groups)}}}"
    sums = ("all_reduce", f"{combiner('add', x)} {attributes}", within(groups, x, total))
    maxima = ("all_reduce", f"{combiner('maximum', x)} {attributes}", within(groups, x, lambda a, _: np.max(a, 0)))
    check(x, [sums, maxima], devices)


def test_the_modes_of_groups():
    """Two replicas of three partitions. The specification defines how ids become devices."""
    x = integers((6, 2, 12), 0, 1000, "i64")
    ops = reductions(x, [[3, 0], [4, 1], [5, 2]], f"replica_groups = {table([[1, 0]])}")
    ops += reductions(x, [[3, 0, 4, 1, 5, 2]], f"replica_groups = {table([[1, 0]])}, {CHANNEL}")
    flat = [[5, 1, 0], [2, 3, 4]]
    ops += reductions(x, flat, f"replica_groups = {table(flat)}, {CHANNEL}, use_global_device_ids")
    ops += moves(x, [[2, 0, 1], [5, 3, 4]], f"replica_groups = {table([[2, 0, 1]])}, {CHANNEL}")
    ops += permutation(x, [[0, 2], [3, 5]], f"source_target_pairs = {table([[0, 2]])}, {CHANNEL}")
    ops += permutation(x, [[3, 0], [4, 1], [5, 2]], f"source_target_pairs = {table([[1, 0]])}")
    ops += reductions(x, [[0, 3], [1, 4], [2, 5]], "replica_groups = dense<> : tensor<0x0xi64>")
    check(x, ops, 2, 3)


def test_groups_that_are_unequal_or_leave_devices_out():
    x = integers((4, 5), 0, 1000, "i64")
    ragged = f"{combiner('add', x)} {{replica_groups = {table([[0, 3, 1], [2, -1, -1]])}}}"
    partial = f"{{replica_groups = {table([[2, 1]])}}}"
    ops = [("all_reduce", ragged, within([[0, 3, 1], [2]], x, total))]
    check(x, [*ops, ("collective_broadcast", partial, within([[2, 1]], x, lambda arrays, _: arrays[0]))], 4)


IDS = """func.func @main() -> (tensor<ui32>, tensor<ui32>) {
  %0 = stablehlo.replica_id : tensor<ui32>
  %1 = stablehlo.partition_id : tensor<ui32>
  return %0, %1 : tensor<ui32>, tensor<ui32>
}"""


def test_ids():
    replicas, partitions = run_text(IDS, [], flags=["--replicas", "2", "--partitions", "3"], device="cpu")
    assert (replicas.tolist(), partitions.tolist()) == ([0, 0, 0, 1, 1, 1], [0, 1, 2, 0, 1, 2])


def transfer(pairs):
    return f"channel_handle = #stablehlo.channel_handle<handle = 4, type = 1>, source_target_pairs = {table(pairs)}"


def ring(sent, received):
    host = "channel_handle = #stablehlo.channel_handle<handle = 9, type = 2>, is_host_transfer = true"
    return f"""func.func @main(%x: tensor<2xi64>) -> tensor<2xi64> {{
      %0 = stablehlo.create_token : !stablehlo.token
      %1 = "stablehlo.send"(%x, %0) {{{transfer(sent)}}} : (tensor<2xi64>, !stablehlo.token) -> !stablehlo.token
      %y, %2 = "stablehlo.recv"(%1) {{{transfer(received)}}} : (!stablehlo.token) -> (tensor<2xi64>, !stablehlo.token)
      %3 = "stablehlo.send"(%y, %2) {{{host}}} : (tensor<2xi64>, !stablehlo.token) -> !stablehlo.token
      return %y : tensor<2xi64>
    }}"""


def test_send_and_recv_between_devices_and_to_the_host_of_each(tmp_path):
    x, pairs = integers((3, 2), 0, 1000, "i64"), [[0, 1], [1, 2], [2, 0]]
    flags = ["--replicas", "3", "--collect", f"9={tmp_path}/sent{{}}.npy"]
    np.testing.assert_array_equal(run_text(ring(pairs, pairs), [x], flags=flags, device="cpu")[0], np.roll(x, 1, 0))
    for device in range(3):
        np.testing.assert_array_equal(np.load(tmp_path / f"sent{device}.npy"), x[[device - 1]])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--replicas 3 -i x.npy", "recv of i64[2]: another device has ended without taking part"),
        ("--replicas 2 -i x.npy", "does not fit the devices of --replicas 2 --partitions 1"),
        ("--replicas 4 -i x.npy", "is i64[3,2], but @main on 4 devices takes i64[4,2]"),
        ("--replicas 3 -i x.npy --collect 9=sent.npy", "put {} in its name"),
        ("--replicas 100000", "the limit is 4096 devices"),
    ],
)
def test_mistakes(tmp_path, arguments, message):
    (tmp_path / "ring.mlir").write_text(ring([[0, 1]], [[2, 0]]))
    np.save(tmp_path / "x.npy", np.zeros((3, 2), np.int64))
    command = [FERRY, "run", "ring.mlir", *arguments.split()]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert done.returncode == 1 and message in done.stderr, done.stderr
