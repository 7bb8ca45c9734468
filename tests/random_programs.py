"""Random programs whose results do not depend on the order of sums, so that they can be compared exactly.

Floats hold whole numbers. Each value carries a bound on their size, and is reduced modulo a small number before an op
could leave the range in which its type is exact.
"""

import math
import random
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from harness import DTYPES, is_inexact
from jax import lax

SMALL = 7  # the bound of inputs and of loop state
F32, I32 = DTYPES["f32"], DTYPES["i32"]
SIZES = {
    "tiny": [1, 1, 2, 2, 3, 3, 4, 5],
    "empty": [0, 1, 2, 3, 4, 5, 9],
    "medium": [1, 2, 3, 4, 6, 7, 8, 12, 16, 17, 31, 33],
    "large": [1, 3, 8, 24, 35, 64, 100, 129, 256, 517],
}
MAX_SIZE = 400_000
MAX_RANK = 5


class Value(NamedTuple):
    array: jax.Array
    bound: float  # on real and imaginary parts; it means nothing for integers, which wrap

    @property
    def shape(self):
        return self.array.shape

    @property
    def dtype(self):
        return self.array.dtype

    def moved(self, array):
        return Value(array, self.bound)


def exact_range(dtype):
    return 2 ** (jnp.finfo(dtype).nmant + 1) if is_inexact(dtype) else math.inf


def limited(value, bound=SMALL):
    x = value.array
    if not is_inexact(x.dtype) or value.bound <= bound:
        return value
    if x.dtype.kind == "c":
        return Value(lax.complex(jnp.fmod(x.real, SMALL), jnp.fmod(x.imag, SMALL)), SMALL)
    return Value(jnp.fmod(x, SMALL), SMALL)


def converted(value, dtype):
    x = value.array
    if x.dtype == dtype:
        return value
    if x.dtype.kind == "c" and dtype.kind != "c":
        x = x.real
    if is_inexact(dtype) and x.dtype.kind in "iu":
        value = Value(lax.rem(x, x.dtype.type(SMALL)), SMALL)
    elif x.dtype.kind == "b":
        value = Value(x, 1)
    else:
        value = limited(value.moved(x), exact_range(dtype))
    return value.moved(value.array.astype(dtype))


def summable(value, terms):
    """`value` in a type and a range in which any sum of `terms` elements is exact."""
    if value.dtype.kind == "b" or SMALL * terms > exact_range(value.dtype):
        value = converted(value, F32)
    return limited(value, exact_range(value.dtype) / max(terms, 1))


class Generator:
    """Grows a list of values while JAX traces it. `source(key, shape, dtype)` gives the program's inputs."""

    def __init__(self, seed, source, sizes, dtypes, values=(), depth=0):
        self.rng = random.Random(seed)
        self.source, self.sizes, self.dtypes, self.depth = source, sizes, dtypes, depth
        self.values = list(values)

    def grow(self, steps):
        for _ in range(steps):
            step = self.rng.choices(list(STEPS), list(STEPS.values()))[0]
            result = step(self, self.pick())
            for value in [result] if isinstance(result, Value) else result or []:
                if value.array.size <= MAX_SIZE and value.array.ndim <= MAX_RANK:
                    self.values.append(value)

    def chance(self, probability):
        return self.rng.random() < probability

    def shuffled(self, items):
        return self.rng.sample(list(items), len(items))

    def subset(self, items):
        return tuple(item for item in items if self.chance(0.5))

    def shape(self, rank):
        shape = [self.rng.choice(self.sizes) for _ in range(rank)]
        while math.prod(shape) > MAX_SIZE:
            shape[self.rng.randrange(rank)] = 2
        return tuple(shape)

    def input(self, shape, dtype):
        return Value(self.source(self.rng.getrandbits(60), shape, dtype), SMALL)

    def pick(self):
        """Mostly a recent value, which makes chains."""
        if not self.values or self.chance(0.1):
            return self.input(self.shape(self.rng.choice([0, 1, 2, 2, 2, 3, 3, 4])), self.rng.choice(self.dtypes))
        return self.values[-1] if self.chance(0.55) else self.rng.choice(self.values[-8:])

    def like(self, shape, dtype):
        """A value of this shape and type, made of earlier ones where that is possible."""
        shape = tuple(shape)
        for value in self.shuffled(self.values[-10:]):
            if self.chance(0.8) and (array := self.fitted(value.array, shape)) is not None:
                return converted(value.moved(array), dtype)
        if self.chance(0.15):
            return Value(jnp.full(shape, self.rng.choice([0, 1, 2]), dtype), 2)
        if shape and self.chance(0.1):
            return converted(Value(lax.broadcasted_iota(I32, shape, self.rng.randrange(len(shape))), 0), dtype)
        dims = self.subset(range(len(shape))) if self.chance(0.3) else tuple(range(len(shape)))
        small = tuple(shape[dim] for dim in dims)
        if math.prod(small) < 100 and self.chance(0.2):
            array = np.array([self.rng.randrange(SMALL) for _ in range(math.prod(small))]).reshape(small).astype(dtype)
        else:
            array = self.input(small, dtype).array
        return Value(lax.broadcast_in_dim(array, shape, dims), SMALL)

    def fitted(self, x, shape):
        if x.shape == shape:
            return x
        places = []
        for size in x.shape:
            places += [dim for dim in range(len(shape)) if shape[dim] == size and dim not in places][:1]
        if len(places) == x.ndim:
            return lax.broadcast_in_dim(x.transpose(np.argsort(places).tolist()), shape, sorted(places))
        if x.size == math.prod(shape):
            return x.reshape(shape)
        if x.ndim == len(shape) and all(have >= want for have, want in zip(x.shape, shape, strict=True)):
            starts = [self.rng.randint(0, have - want) for have, want in zip(x.shape, shape, strict=True)]
            return lax.slice(x, starts, np.add(starts, shape).tolist())
        return None

    def indices(self, shape, size):
        """Positions in a dimension of `size`, some of them outside it."""
        spread = lax.iota(I32, math.prod(shape)).reshape(shape) * self.rng.choice([0, 1, 5])
        return lax.rem(self.like(shape, I32).array + spread, np.int32(size + 2))

    def window(self, shape):
        return [self.rng.choice([size, min(size, 1), self.rng.randint(min(size, 1), size)]) for size in shape]

    def region(self, seed, arguments, results):
        """The body of a loop or a branch, with results like `results`. JAX may trace it twice, hence the seed."""
        inner = Generator(seed, self.source, self.sizes, self.dtypes, self.values[-3:] + arguments, self.depth + 1)
        inner.grow(inner.rng.randint(0, 5))
        arrays = []
        for result in results:
            value = inner.like(result.shape, result.dtype)
            old = [x for x in arguments if (x.shape, x.dtype) == (result.shape, result.dtype)]
            if old and inner.chance(0.7):
                step = inner.rng.choice([dynamic_update, scatter, arithmetic, lambda _, x: x])
                value = converted(step(inner, inner.rng.choice(old)) or value, result.dtype)
            arrays.append(limited(value).array)
        return arrays


STEPS = {}


def step(weight):
    """Registers a function from a generator and an operand to new values, or to None if the operand does not suit."""

    def register(function):
        STEPS[function] = weight
        return function

    return register


def real(x):
    return x.moved(x.array.real) if x.dtype.kind == "c" else x


@step(4)
def transpose(g, x):
    return x.moved(lax.transpose(x.array, g.shuffled(range(len(x.shape)))))


@step(4)
def reshape(g, x):
    shape = [1] * g.rng.randint(1, 4)
    factors = []
    for size in x.shape:
        divisor = g.rng.choice([d for d in range(1, 9) if size % d == 0])
        factors += [divisor, size // divisor]
    for dim, factor in zip(sorted(g.rng.choices(range(len(shape)), k=len(factors))), factors, strict=True):
        shape[dim] *= factor
    return x.moved(x.array.reshape(shape))


@step(2)
def broadcast(g, x):
    place = g.rng.randint(0, len(x.shape))
    shape = x.shape[:place] + g.shape(1) + x.shape[place:]
    return x.moved(lax.broadcast_in_dim(x.array, shape, [dim for dim in range(len(shape)) if dim != place]))


@step(3)
def strided_slice(g, x):
    sizes = g.window(x.shape)
    starts = [g.rng.randint(0, whole - size) for whole, size in zip(x.shape, sizes, strict=True)]
    ends = [start + size for start, size in zip(starts, sizes, strict=True)]
    return x.moved(lax.slice(x.array, starts, ends, [g.rng.choice([1, 1, 1, 2, 3]) for _ in sizes]))


@step(1)
def reverse(g, x):
    return x.moved(lax.rev(x.array, g.subset(range(len(x.shape)))))


@step(2)
def pad(g, x):
    fill = g.like((), x.dtype)
    edges = [(g.rng.randint(-min(n, 1), 3), g.rng.randint(-(n > 1), 3), g.rng.choice([0, 0, 0, 1, 2])) for n in x.shape]
    edges = [edge if g.chance(0.6) else (0, 0, 0) for edge in edges]
    return Value(lax.pad(x.array, fill.array, edges), max(x.bound, fill.bound))


@step(2)
def concatenate(g, x):
    if not x.shape:
        return None
    axis = g.rng.randrange(len(x.shape))
    sizes = [g.rng.choice([x.shape[axis], 1, min(x.shape[axis], *g.shape(1))]) for _ in range(g.rng.randint(1, 3))]
    pieces = g.shuffled([x] + [g.like(x.shape[:axis] + (size,) + x.shape[axis + 1 :], x.dtype) for size in sizes])
    return Value(lax.concatenate([piece.array for piece in pieces], axis), max(piece.bound for piece in pieces))


@step(2)
def convert(g, x):
    return converted(x, g.rng.choice(g.dtypes))


@step(3)
def unary(g, x):
    if not is_inexact(x.dtype):
        functions = [lax.bitwise_not] + ([lax.neg, lax.population_count, lax.clz, jnp.abs] if x.dtype != bool else [])
    elif x.dtype.kind == "c":
        functions = [lax.neg, lax.conj, lax.real, lax.imag]
    else:
        # Of whole numbers, these two functions are nowhere near a tie.
        rounded = [lambda a: jnp.rint(lax.tanh(a) * 4), lambda a: jnp.rint(lax.exp(-lax.abs(a)) * 3)]
        functions = [lax.neg, lax.abs, lax.sign, lambda a: lax.floor(a / 2), *rounded]
    return Value(g.rng.choice(functions)(x.array), max(x.bound, 4))


@step(10)
def arithmetic(g, x):
    x, y = g.shuffled([x, g.like(x.shape, x.dtype)])
    if x.dtype == bool:
        return x.moved(g.rng.choice([lax.bitwise_and, lax.bitwise_or, lax.bitwise_xor, lax.ne])(x.array, y.array))
    if not is_inexact(x.dtype) and g.chance(0.4):
        shifts = [lax.shift_left, lax.shift_right_logical, lax.shift_right_arithmetic]
        # XLA's compiler can crash on a constant 0 / 0.
        divisions = [lambda a, b: lax.div(a, b | 1), lambda a, b: lax.rem(a, b | 1)]
        return x.moved(g.rng.choice([lax.bitwise_xor, lax.bitwise_and, *divisions, *shifts])(x.array, y.array))
    if g.chance(0.3):
        x, y = (limited(v, math.sqrt(exact_range(x.dtype) / 2)) for v in (x, y))
        return Value(x.array * y.array, 2 * x.bound * y.bound)
    x, y = (limited(v, exact_range(x.dtype) / 2) for v in (x, y))
    functions = [lax.add, lax.sub] + ([lax.add, lax.max, lax.min] if x.dtype.kind != "c" else [])
    return Value(g.rng.choice(functions)(x.array, y.array), x.bound + y.bound)


@step(3)
def compare_and_select(g, x):
    key, y = real(x), g.like(x.shape, x.dtype)
    flags = g.rng.choice([lax.lt, lax.ge, lax.eq])(key.array, g.like(x.shape, key.dtype).array)
    return Value(flags, 1) if g.chance(0.2) else Value(lax.select(flags, x.array, y.array), max(x.bound, y.bound))


@step(6)
def reduce(g, x):
    axes = g.subset(range(len(x.shape))) if g.chance(0.6) else tuple(range(len(x.shape)))[-1:]
    terms, keep = math.prod(x.shape[axis] for axis in axes), g.chance(0.3)
    if terms == 0 or g.chance(0.5):
        x = summable(x, terms)
        return Value(jnp.sum(x.array, axes, x.dtype, keepdims=keep), x.bound * terms)
    if axes and g.chance(0.3):
        return x.moved(g.rng.choice([lax.argmax, lax.argmin])(real(x).array, axes[0], I32))
    return x.moved(g.rng.choice([jnp.max, jnp.min])(real(x).array, axes, keepdims=keep))


@step(3)
def normalize(g, x):
    """The pattern of softmax and layer norm: a reduction that is broadcast back."""
    if not x.shape or x.array.size == 0 or x.dtype == bool:
        return None
    x = limited(real(x), exact_range(x.dtype) / 2)
    axis = g.rng.choice([-1, -1, g.rng.randrange(len(x.shape))])
    return Value(x.array - x.array.max(axis, keepdims=True), 2 * x.bound)


@step(1)
def cumulative(g, x):
    if not x.shape:
        return None
    axis = g.rng.randrange(len(x.shape))
    x = summable(real(x), x.shape[axis])
    function = g.rng.choice([lax.cumsum, lax.cummax, lax.cummin])
    return Value(function(x.array, axis, reverse=g.chance(0.3)), x.bound * x.shape[axis])


@step(1)
def pool(g, x):
    window = [g.rng.choice([1, 1, 2, 3]) for _ in x.shape]
    if x.array.size == 0 or not x.shape:
        return None
    x, strides = summable(real(x), math.prod(window)), [g.rng.choice([1, 1, 2]) for _ in x.shape]
    array = lax.reduce_window(x.array, x.dtype.type(0), lax.add, window, strides, g.rng.choice(["SAME", "VALID"]))
    return Value(array, x.bound * math.prod(window))


def factors(g, x, shape, terms):
    """`x` and a new value of `shape` such that a sum of `terms` products is exact, and the bound of that sum."""
    if 2 * SMALL * SMALL * terms > 2**24 or math.prod(shape) > MAX_SIZE:
        return None
    x = summable(x, 2 * SMALL * terms)
    y = limited(g.like(shape, x.dtype))
    return x.array, y.array, 2 * x.bound * y.bound * terms


@step(6)
def dot(g, x):
    dims = g.shuffled(range(len(x.shape)))
    summed = dims[: g.rng.choice([0, 1, 1, 1, 1, 2])]
    batch = dims[len(summed) :][: g.rng.choice([0, 0, 1, 2])]
    free = g.shape(g.rng.choice([0, 1, 1, 1, 2]))
    sizes = [x.shape[dim] for dim in summed + batch] + list(free)
    order = g.shuffled(range(len(sizes)))
    operands = factors(g, x, [sizes[i] for i in order], math.prod(sizes[: len(summed)]))
    if not operands or x.array.size * math.prod(free) > 100 * MAX_SIZE:
        return None
    places = [order.index(i) for i in range(len(summed + batch))]
    numbers = (summed, places[: len(summed)]), (batch, places[len(summed) :])
    if g.chance(0.5):
        return Value(lax.dot_general(operands[1], operands[0], [pair[::-1] for pair in numbers]), operands[2])
    return Value(lax.dot_general(operands[0], operands[1], numbers), operands[2])


@step(2)
def convolve(g, x):
    rank = len(x.shape)
    if rank < 3 or x.array.size == 0:
        return None
    layout, kernel_layout, result_layout = (tuple(g.shuffled(range(rank))) for _ in range(3))
    channels = x.shape[layout[1]]
    groups = g.rng.choice([1, 1, channels, math.gcd(channels, 2)])
    sizes = [groups * g.rng.choice([1, 2, 9]), channels // groups] + [g.rng.randint(1, 3) for _ in range(rank - 2)]
    operands = factors(g, x, [sizes[kernel_layout.index(dim)] for dim in range(rank)], math.prod(sizes[1:]))
    if not operands:
        return None
    strides, dilation, kernel_dilation = ([g.rng.choice([1, 1, 1, 2]) for _ in sizes[2:]] for _ in range(3))
    padding = [(g.rng.randint(0, 2), g.rng.randint(0, 2)) for _ in sizes[2:]]
    numbers = lax.ConvDimensionNumbers(layout, kernel_layout, result_layout)
    array = lax.conv_general_dilated(*operands[:2], strides, padding, dilation, kernel_dilation, numbers, groups)
    return Value(array, operands[2])


@step(2)
def dynamic_slice(g, x):
    return x.moved(lax.dynamic_slice(x.array, [g.indices((), size) for size in x.shape], g.window(x.shape)))


@step(2)
def dynamic_update(g, x):
    update = g.like(g.window(x.shape), x.dtype)
    starts = [g.indices((), size) for size in x.shape]
    return Value(lax.dynamic_update_slice(x.array, update.array, starts), max(x.bound, update.bound))


def index_expression(g, x):
    """Index arrays for some dimensions of `x`, and slices for the others."""
    axes, shape = g.subset(range(len(x.shape))), g.shape(g.rng.choice([0, 1, 1, 2]))
    index = tuple(g.indices(shape, size) if axis in axes else slice(None) for axis, size in enumerate(x.shape))
    size = math.prod(shape) * math.prod(size for axis, size in enumerate(x.shape) if axis not in axes)
    return index if axes and x.array.size > 0 and size <= MAX_SIZE else None


@step(3)
def gather(g, x):
    index = index_expression(g, x)
    return index and x.moved(x.array.at[index].get(mode=g.rng.choice(["clip", "fill"]), fill_value=1))


@step(2)
def scatter(g, x):
    if not (index := index_expression(g, x)):
        return None
    shape = jax.eval_shape(lambda: x.array[index]).shape
    x = summable(x, math.prod(shape) + 1)
    update = limited(g.like(shape, x.dtype))
    name = g.rng.choice(["add"] if x.dtype.kind == "c" else ["add", "add", "max", "min"])
    array = getattr(x.array.at[index], name)(update.array, mode=g.rng.choice(["clip", "drop"]))
    return Value(array, x.bound + update.bound * math.prod(shape))


@step(1)
def sort(g, x):
    if not x.shape:
        return None
    x = real(x)
    if x.shape[-1] and x.dtype != bool and g.chance(0.3):
        return x.moved(lax.top_k(x.array, g.rng.randint(1, x.shape[-1]))[0])
    other = g.like(x.shape, g.rng.choice(g.dtypes))
    keys, others = lax.sort((x.array, other.array), g.rng.randrange(len(x.shape)), is_stable=True)
    return [x.moved(keys), other.moved(others)]


def small(arrays):
    return [Value(array, SMALL) for array in arrays]


@step(3)
def loop(g, x):
    if g.depth > 1:
        return None
    others = [g.like(x.shape, x.dtype) if g.chance(0.5) else g.pick() for _ in range(g.rng.randint(0, 2))]
    state, seed, trips = [limited(value) for value in [x, *others]], g.rng.getrandbits(60), g.rng.randint(0, 4)
    arrays = [value.array for value in state]
    if g.chance(0.5):
        end = np.int32(trips) if g.chance(0.5) else jnp.abs(g.indices((), 3))
        return small(lax.fori_loop(np.int32(0), end, lambda i, s: g.region(seed, small([i, *s]), state), arrays))

    def body(carry, row):
        *carry, stacked = g.region(seed, small([*carry, row]), [*state, x])
        return carry, stacked

    rows = limited(g.like((trips, *x.shape[1:]), x.dtype))
    carry, stacked = lax.scan(body, arrays, rows.array, reverse=g.chance(0.3))
    return small([*carry, stacked])


@step(1)
def switch(g, x):
    if g.depth > 1:
        return None
    operands = [x, g.pick()]
    seeds = [g.rng.getrandbits(60) for _ in range(g.rng.randint(2, 3))]
    branches = [lambda seed=seed: g.region(seed, operands, operands) for seed in seeds]
    return small(lax.switch(g.indices((), 2), branches))


def generate(seed, source):
    """All the values of the program of `seed`, and the positions of those that it returns."""
    rng = random.Random(seed)
    sizes = SIZES[rng.choices(list(SIZES), [2, 1, 4, 3])[0]]
    dtypes = [F32] if rng.random() < 0.4 else rng.sample(list(DTYPES.values()), 3)
    generator = Generator(rng.getrandbits(60), source, sizes, dtypes)
    generator.values.append(generator.pick())
    generator.grow(rng.randint(4, 30))
    count = len(generator.values)
    return [value.array for value in generator.values], [
        i for i in range(count) if i >= count - 2 or rng.random() < 0.25
    ]
