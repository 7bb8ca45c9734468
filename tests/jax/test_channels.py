"""ferry.send, ferry.recv and ferry.channels."""

import itertools
import subprocess
import threading

import ferry
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from ferry._files import command_path


@jax.jit
def running_sum(total):
    def step(_, total):
        total += ferry.recv("term", total)
        ferry.send("total", total)
        return total

    return jax.lax.fori_loop(0, 3, step, total)


def sums(terms, function=running_sum):
    totals = []
    with ferry.channels(feed={"term": terms}, collect={"total": totals}):
        assert function(np.float32(0)) == totals[-1]
    return totals


def test_iterables_and_functions_feed_a_loop():
    assert sums([1, 2, 3]) == sums(x for x in (1, 2, 3)) == sums(itertools.count(1).__next__) == [1, 3, 6]


def test_the_host_answers_what_it_was_sent():
    seen = [np.float32(1)]
    with ferry.channels(feed={"term": lambda: seen[-1]}, collect={"total": seen.append}):
        assert running_sum(np.float32(1)) == 8
    assert all(type(x) is np.ndarray for x in seen[1:])


@pytest.mark.parametrize(
    "dtype", ["bool", "int4", "uint8", "int32", "float8_e4m3fn", "bfloat16", "float32", "complex64"]
)
@pytest.mark.parametrize("shape", [(), (0, 2), (3, 5)])
def test_values_arrive_unchanged(dtype, shape):
    x = np.random.default_rng(0).integers(-4, 4, shape[::-1]).astype(dtype).T
    sent = []
    with ferry.channels(feed={"x": [x]}, collect={"x": sent}):
        jax.jit(lambda: ferry.send("x", ferry.recv("x", x)))()
    np.testing.assert_array_equal(sent[0], x, strict=True)


def test_pytrees_keep_their_structure():
    like = {"x": jax.ShapeDtypeStruct((2,), np.float32), "n": (0, 0.0)}

    @jax.jit
    def echo():
        ferry.send("out", ferry.recv("in", like))
        ferry.send("out", [7])
        ferry.send("out", None)

    sent = []
    with ferry.channels(feed={"in": [{"n": (1, 2), "x": [3, 4]}]}, collect={"out": sent}):
        echo()
    assert jax.tree.map(np.ndarray.tolist, sent) == [{"n": (1, 2.0), "x": [3.0, 4.0]}, [7], None]


def test_transformations():
    def square(x):
        ferry.send("x", x)
        return x * x * ferry.recv("scale", 0.0)

    sent = []
    with ferry.channels(feed={"scale": itertools.repeat(10)}, collect={"x": sent}):
        assert square(2.0) == 40
        assert jax.jit(jax.grad(square))(3.0) == 60
        assert jax.jit(jax.vmap(square, 1))(jnp.array([[4.0, 5]])).tolist() == [[160], [250]]
        for taken in (False, True):
            jax.lax.cond(taken, square, lambda x: x, 6.0)
    assert [x.tolist() for x in sent] == [2, 3, [[4], [5]], 6]


def test_an_export_runs_in_jax_and_from_the_command_line(tmp_path):
    serialized = jax.export.export(running_sum)(np.float32(0)).serialize()

    @jax.jit
    def with_a_callback(x):
        return jax.export.deserialize(serialized).call(jax.pure_callback(lambda x: x + 10, x, x))

    assert sums([1, 2, 3], with_a_callback) == [11, 13, 16]
    (tmp_path / "sum").write_bytes(serialized)
    np.save(tmp_path / "zero.npy", np.float32(0))
    np.save(tmp_path / "terms.npy", np.float32([1, 2, 3]))
    options = "run sum --input zero.npy --feed term=terms.npy --collect total=totals.npy".split()
    subprocess.run([command_path(), *options], cwd=tmp_path, check=True)
    assert np.load(tmp_path / "totals.npy").tolist() == [1, 3, 6]


@pytest.mark.parametrize(
    "terms, error, message",
    [
        ([1, 2], EOFError, "'term', but its feed has ended"),
        ([[1, 2]], ValueError, r"'term' was fed int64\[2\], but the program receives float32\[\]"),
        ([1j], ValueError, "was fed complex128"),
        (["1"], ValueError, "was fed <U1"),
        (lambda: 1 / 0, ZeroDivisionError, "division"),
        (lambda: next(iter([])), StopIteration, None),
    ],
)
def test_a_bad_feed_ends_only_its_own_run(terms, error, message):
    with pytest.raises(error, match=message):
        sums(terms)
    assert sums([1, 2, 3]) == [1, 3, 6]


def test_an_integer_that_does_not_fit_is_refused():
    with pytest.raises(ValueError, match="range of int8"), ferry.channels(feed={"x": [np.array([1, 300])]}):
        ferry.recv("x", np.zeros(2, np.int8))


def test_a_channel_that_is_not_connected():
    with pytest.raises(Exception, match=r"\(term\).*ferry.channels"):
        running_sum(np.float32(0))
    with pytest.raises(LookupError, match="'total' is not connected"), ferry.channels(feed={"term": [1]}):
        running_sum(np.float32(0))


@pytest.mark.parametrize("name", ["", "12", "a=b", "a\n", 3])
def test_names_that_the_command_line_could_not_take(name):
    with pytest.raises(ValueError, match="a channel's name"):
        ferry.send(name, 0)


def test_another_back_end_is_refused(xla_device):
    with pytest.raises(NotImplementedError, match="JAX_PLATFORMS=ferry,cpu"):
        running_sum(jax.device_put(np.float32(0), xla_device))


def test_a_handler_may_run_a_program_with_channels_of_its_own():
    assert sums(lambda: sums([1, 1, 1])[-1]) == [3, 6, 9]


def test_threads_have_their_own_channels():
    barrier, results = threading.Barrier(2, timeout=60), {}

    def run(term):
        results[term] = sums(lambda: term + 0 * barrier.wait())

    threads = [threading.Thread(target=run, args=(term,)) for term in (1, 5)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {1: [1, 2, 3], 5: [5, 10, 15]}


def test_ctrl_c_ends_a_loop_that_sends(python):
    script = """
        import os, signal, threading, ferry, jax
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
        def on_tick(i):
            if i == 0:
                threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            with ferry.channels(collect={"tick": on_tick}):
                jax.lax.while_loop(lambda i: i >= 0, lambda i: ferry.send("tick", i) or i | 1, 0)
        except KeyboardInterrupt:
            print("interrupted", jax.numpy.add(1, 2))
    """
    assert python(script, JAX_PLATFORMS="ferry,cpu").stdout == "interrupted 3\n"


def test_strings_pass_as_arguments_and_on_channels():
    @jax.jit
    def shout(fallback):
        text = ferry.recv("in", fallback)
        is_lower = (text.bytes >= ord("a")) & (text.bytes <= ord("z"))
        ferry.send("out", text._replace(bytes=jnp.where(is_lower, text.bytes - 32, text.bytes)))
        return fallback

    sent = []
    with ferry.channels(feed={"in": [ferry.Strings.of(["fähre", ""], 6)]}, collect={"out": sent}):
        assert shout(ferry.Strings.of([b"a\0", b"b"], 6)).read(None) == [b"a\0", b"b"]
    assert sent[0].read() == ["FäHRE", ""]
    with pytest.raises(ValueError, match=r"string \[1\] has 6 bytes, but there is room for 5"):
        ferry.Strings.of(["a", "fähre"], 5)
