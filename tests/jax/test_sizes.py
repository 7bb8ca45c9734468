"""One library or .ferry file for every size within bounds."""

import os

import ferry
import jax
import jax.numpy as jnp
import numpy as np
import pytest

RNG = np.random.default_rng(0)
W = RNG.normal(size=(8, 24)).astype(np.float32)
FILTER = RNG.normal(size=(3, 8, 5)).astype(np.float32)


def attention(x):
    return jax.nn.softmax(jnp.einsum("bqd,bkd->bqk", x, x) / 8) @ x


def recurrence(x):
    return jax.lax.scan(lambda h, row: (jnp.tanh(h + row), h), x[:, 0], x.swapaxes(0, 1))


FUNCTIONS = {
    "map": lambda x: jnp.exp(x) * 2,
    "sums": lambda x: (x.sum(), x.sum(0), x.max(1), x.mean((0, 1))),
    "argmin": lambda x: x.argmin(1),
    "dense": lambda x: x @ W,
    "flat_dense": lambda x: (x.reshape(-1, 8) @ W).reshape(*x.shape[:2], 24),
    "gram": lambda x: jnp.einsum("bni,bnj->ij", x, x),
    "attention": attention,
    "flatten": lambda x: x.reshape(-1),
    "concatenate": lambda x: jnp.concatenate([x, x[:, :1], -x], 1),
    "reverse": lambda x: x[::-1, ::-1],
    "last": lambda x: (x[:, -1], x[:, 1:], x[:, ::2]),
    "pad": lambda x: jnp.pad(x, ((1, 0), (2, 3), (0, 0)), constant_values=7),
    "positions": lambda x: x + jnp.arange(x.shape[1])[:, None] / x.shape[0],
    "cumsum": lambda x: x.cumsum(1),
    "sort": lambda x: jnp.sort(x, 1),
    "take": lambda x: jnp.asarray(W)[(x[..., 0] > 0).astype(int)],
    "take_along": lambda x: jnp.take_along_axis(x, x.argmax(1, keepdims=True), 1),
    "update": lambda x: x.at[:, -1].add(1),
    "convolution": lambda x: jax.lax.conv_general_dilated(
        x, FILTER, (1,), [(1, 1)], dimension_numbers=("NWC", "WIO", "NWC")
    ),
    "recurrence": recurrence,
    "gradient": jax.grad(lambda x: attention(x).var()),
}


def compiled(function, path):
    like = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, n, 8"), np.float32)
    exported = jax.export.export(jax.jit(function))(like)
    return ferry.load(ferry.compile(exported, path, sizes={"b": (1, 5), "n": (1, 70)}))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_size_gives_what_xla_does(name, tmp_path, xla_device):
    function = FUNCTIONS[name]
    model = compiled(function, tmp_path / ("libmodel.so" if len(name) % 2 else "model.ferry"))
    # What a larger run left behind must not reach a smaller one.
    model(np.full((5, 70, 8), np.nan, np.float32))
    for shape in (1, 1, 8), (2, 7, 8), (5, 70, 8), (3, 33, 8):
        x = RNG.normal(size=shape).astype(np.float32)
        wanted = jax.tree.leaves(jax.jit(function)(jax.device_put(x, xla_device)))
        for got, want in zip(jax.tree.leaves(model(x)), wanted, strict=True):
            np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4, strict=True)


@pytest.mark.parametrize("file", ["libmodel.so", "model.ferry"])
def test_a_size_out_of_bounds_is_an_error(file, tmp_path):
    model = compiled(jnp.exp, tmp_path / file)
    with pytest.raises(ferry.RunError, match="71"):
        model(np.zeros((2, 71, 8), np.float32))
    assert model(np.zeros((1, 2, 8), np.float32)).tolist() == [[[1] * 8] * 2]


@pytest.mark.parametrize("queries", [1, 300])
def test_a_cache_is_read_only_where_it_is_filled(queries, xla_device):
    def attend(query, keys, values, count):
        filled = jnp.arange(keys.shape[1]) < count
        return jax.nn.softmax(query @ keys.mT / 8, where=filled) @ jnp.where(filled[:, None], values, 0)

    for count in -1, 0, 1, 100, 1023, 1024, 5000:
        query, keys, values = (RNG.normal(size=(8, n, 64)).astype(np.float32) for n in (queries, 1024, 1024))
        keys[:, max(count, 0) :] = values[:, max(count, 0) :] = np.nan
        arguments = query, keys, values, count
        want = jax.jit(attend)(*jax.device_put(arguments, xla_device))
        np.testing.assert_allclose(jax.jit(attend)(*arguments), want, atol=1e-5)


@pytest.mark.parametrize("reduce, fill", [(jnp.sum, 0), (jnp.sum, 1), (jnp.max, -np.inf), (jnp.prod, 1), (jnp.min, 0)])
@pytest.mark.parametrize("compare", [np.less, np.less_equal, np.greater, np.greater_equal])
def test_masked_reductions(reduce, fill, compare):
    x = 1 + RNG.normal(size=(5, 700)).astype(np.float32) / 100
    function = jax.jit(lambda x, n: reduce(jnp.where(getattr(jnp, compare.__name__)(jnp.arange(700), n), x, fill), 1))
    for n in -(2**31), -1, 0, 1, 333, 699, 700, 2**31 - 1:
        want = getattr(np, reduce.__name__)(np.where(compare(np.arange(700), n), x, fill), 1)
        np.testing.assert_allclose(function(x, n), want, rtol=1e-4)


STEPS = [
    lambda x, keep: jnp.where(keep[:, None], x, 0),
    lambda x, keep: jnp.where(keep[:, None], x, 0) * 2 + jnp.where(keep[:, None], 1, x),
    lambda x, keep: x + jnp.where(keep[:, None], x, 0).sum(1, keepdims=True) / 99,
    lambda x, keep: x - jnp.max(x, 1, keepdims=True, where=keep[:, None], initial=-9),
    lambda x, keep: x + jnp.where(keep[:, None], x, 0).sum() / 999,
    lambda x, keep: x @ (jnp.where(keep[:, None], x, 0).mT @ jnp.where(keep[:, None], x, 0)) / 999,
    lambda x, keep: jax.nn.softmax(x @ x.mT / 8, where=keep) @ jnp.where(keep[:, None], x, 0),
    lambda x, keep: jnp.tanh(x @ W) @ W.T / 9,
    lambda x, keep: jax.nn.standardize(x, epsilon=1),
    lambda x, keep: x[:, ::-1],
    lambda x, keep: jnp.roll(x, 1, 1),
    lambda x, keep: jnp.pad(x, ((0, 0), (2, 0), (0, 0)))[:, :-2] + x,
    lambda x, keep: jnp.concatenate([x[:, 1:], x[:, :1] * 2], 1),
    lambda x, keep: x.cumsum(1) / 9,
    lambda x, keep: (x.reshape(-1, 8) @ W[:, :8] / 3).reshape(x.shape),
    lambda x, keep: x.swapaxes(0, 1).reshape(x.shape),
    lambda x, keep: x.at[:, 0].set(x.mean(1)),
    lambda x, keep: jax.lax.fori_loop(0, 2, lambda _, y: jnp.where(keep[:, None], y + y.mean(1, keepdims=True), y), x),
]


@pytest.mark.parametrize("seed", sorted({*range(int(os.environ.get("FERRY_SIZE_SEEDS", 10))), 45, 63}))
def test_random_programs_with_masks_and_sizes(seed, tmp_path, xla_device):
    rng = np.random.default_rng(seed)
    steps = rng.choice(STEPS, 4)

    def function(x, count):
        keep = jnp.arange(x.shape[1]) < count
        for step in steps:
            x = step(x, keep)
        return jnp.where(keep[:, None], x, 0) if seed % 2 else x

    like = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, n, 8", constraints=["n >= 2"]), np.float32)
    exported = jax.export.export(jax.jit(function))(like, np.int32(0))
    model = ferry.load(ferry.compile(exported, tmp_path / "model.ferry", sizes={"b": (1, 4), "n": (2, 300)}))
    for shape in (4, 300, 8), (3, rng.integers(2, 300), 8):
        x = rng.normal(size=shape).astype(np.float32)
        for count in np.int32([300, rng.integers(shape[1]), 1]):
            want = jax.jit(function)(*jax.device_put((x, count), xla_device))
            for got in model(x, count), jax.jit(function)(x, count):
                np.testing.assert_allclose(got, want, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("bound", [200, 256, 513])
def test_products_with_many_columns_at_run_time(bound, tmp_path):
    def products(x):
        flipped = x.swapaxes(1, 2)
        return x @ flipped, (flipped @ x) @ flipped, attention(x)

    like = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, n, 64"), np.float32)
    exported = jax.export.export(jax.jit(products))(like)
    path = ferry.compile(exported, tmp_path / "model.ferry", sizes={"b": (1, 3), "n": (1, bound)})
    models = [ferry.load(path, threads=threads) for threads in (1, 5, 64)]
    for length in bound, 1, 16, 17, 65, 193:
        x = RNG.normal(size=(2, length, 64)).astype(np.float32)
        alone, *shared = [model(x) for model in models]
        for got, want in zip(alone, products(x), strict=True):
            np.testing.assert_allclose(got, want, atol=1e-5 * np.abs(want).max())
        np.testing.assert_equal(shared, [alone] * len(shared))
