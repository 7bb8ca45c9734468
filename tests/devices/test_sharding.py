"""Sharded programs give what they give on one device, whatever their shardings, and share the work where they can."""

import os
import subprocess

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from harness import FERRY, assert_close, integers, random, run_text
from jax import lax
from jax.sharding import AbstractMesh, NamedSharding
from jax.sharding import PartitionSpec as P

MESH = AbstractMesh((2, 2, 2), ("x", "y", "z"), (jax.sharding.AxisType.Auto,) * 3)


def export(function, inputs, specs):
    arguments = [
        jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=NamedSharding(MESH, s))
        for x, s in zip(inputs, specs, strict=True)
    ]
    flat = jax.jit(lambda *arrays: jax.tree.leaves(function(*arrays)), keep_unused=True)
    return jax.export.export(flat, platforms=["ferry"])(*arguments)


def random_spec(rng, shape):
    dims = [[] for _ in shape]
    for axis in rng.permutation(MESH.axis_names):
        dim = rng.integers(len(shape) + 1)
        if dim < len(shape) and shape[dim] % (2 << len(dims[dim])) == 0:
            dims[dim].append(str(axis))
    return P(*(tuple(axes) or None for axes in dims))


def network(w, x, labels):
    def loss(w):
        h = lax.scan(lambda h, _: (jnp.tanh(h @ w), None), x, length=3)[0]
        return -jnp.take_along_axis(jax.nn.log_softmax(h), labels[:, None], 1).mean()

    return jax.value_and_grad(loss)(w)


def convolution(x, w):
    def loss(x, w):
        y = lax.conv_general_dilated(x, w, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))
        return (lax.reduce_window(y, -jnp.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID") ** 2).sum()

    return jax.grad(loss, (0, 1))(x, w)


def branches(a, b):
    chosen = lax.cond(a.sum() > 0, lambda: a @ b, lambda: b.T * 2)
    return lax.while_loop(lambda s: jnp.abs(s).max() < 100, lambda s: s.T * 2 + a, chosen)


A, B, INDICES = random((8, 8)), random((8, 8), seed=1), integers(8, 0, 8)
PROGRAMS = {
    "elementwise": (
        lambda a, b: (a * b.T + a[0], jnp.tril(a), a + jax.random.normal(jax.random.key(0), a.shape)),
        A,
        B,
    ),
    "reductions": (lambda a: (a.sum(), a.max(0), a.argmax(1), a.prod(1), a.var(0), a.cumsum(0), (a > 0).any(0)), A),
    "movement": (
        lambda a, b: (a.reshape(4, 16), a.ravel(), a[::-1, 2:], jnp.pad(a, (1, 0)), jnp.stack([a, b], 1)),
        A,
        B,
    ),
    "indexing": (
        lambda a, b, i: (a[i], a.at[i].add(b), a.at[:, i].max(b), jnp.sort(a), lax.top_k(a, 2)),
        A,
        B,
        INDICES,
    ),
    "products": (lambda a, b: (a @ b + b @ a, jnp.einsum("bij,bjk->bik", *[x.reshape(4, 4, 4) for x in (a, b)])), A, B),
    "complex": (lambda z: (z @ z.T.conj(), jnp.fft.fft(z), z.sum(0)), random((8, 8), "c64")),
    "linalg": (lambda a: jnp.linalg.cholesky(a @ a.mT + jnp.eye(4, dtype=a.dtype)), random((8, 4, 4))),
    "network": (network, A, B, INDICES),
    "convolution": (convolution, random((8, 4, 4, 2)), random((3, 3, 2, 4))),
    "branches": (branches, A, B),
}


@pytest.mark.parametrize("seed", range(int(os.environ.get("FERRY_SHARDING_SEEDS", "3"))))
@pytest.mark.parametrize("name", PROGRAMS)
def test_any_shardings_give_the_results_of_one_device(name, seed):
    function, *inputs = PROGRAMS[name]
    rng = np.random.default_rng([seed, len(name)])

    def constrained(*arrays):
        results = jax.tree.leaves(function(*arrays))
        return [lax.with_sharding_constraint(x, NamedSharding(MESH, random_spec(rng, x.shape))) for x in results]

    text = export(constrained, inputs, [random_spec(rng, x.shape) for x in inputs]).mlir_module()
    assert "num_partitions = 8" in text
    assert_close(
        run_text(text, inputs, device="cpu"), [np.asarray(x) for x in jax.tree.leaves(jax.jit(function)(*inputs))]
    )


def inspect(tmp_path, exported):
    (tmp_path / "program").write_bytes(exported.mlir_module_serialized)
    return subprocess.run([FERRY, "inspect", tmp_path / "program"], capture_output=True, text=True, check=True).stdout


def test_data_parallel_training_only_sums_and_inspect_shows_gathers(tmp_path):
    batch = P(("x", "y", "z"))
    report = inspect(tmp_path, export(network, [A, random((64, 8)), integers(64, 0, 8)], [P(), batch, batch]))
    assert "1: f32[8,8]" in report and "sum for" in report and "all_gather" not in report and "[64" not in report
    report = inspect(tmp_path, export(convolution, [random((24, 4, 4, 2)), random((3, 3, 2, 4))], [batch, P()]))
    assert "sum for" in report and "all_gather" not in report and "[24" not in report
    assert "all_gather for argsort" in inspect(tmp_path, export(jnp.sort, [random(800)], [batch]))


def test_a_shard_map_runs_from_every_form(tmp_path):
    shifted = jax.shard_map(
        lambda a: lax.psum(a, "y") + lax.axis_index("x"), mesh=MESH, in_specs=P("x", "y"), out_specs=P("x", None)
    )
    exported = export(shifted, [A], [P("z")])
    (tmp_path / "text").write_text(exported.mlir_module())
    (tmp_path / "export").write_bytes(exported.serialize())
    np.save(tmp_path / "a.npy", A)

    def ferry(arguments):
        return subprocess.run([FERRY, *arguments.split()], cwd=tmp_path, capture_output=True, text=True)

    assert "this shard_map is written for 8 devices" in ferry("compile export -o saved.ferry").stderr
    assert ferry("compile export -o saved.ferry --partitions 8").returncode == 0
    for form in ("text", "export", "saved.ferry", "saved.ferry --cpu x86-64"):
        assert ferry(f"run {form} -i a.npy -o out.npy").stderr == ""
        np.testing.assert_allclose(
            np.load(tmp_path / "out.npy"), A[:, :4] + A[:, 4:] + np.arange(8)[:, None] // 4, 1e-6
        )
