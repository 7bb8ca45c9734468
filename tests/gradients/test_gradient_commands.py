"""--gradient, --tangent and check-gradient as a user meets them."""

import subprocess

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from harness import FERRY, random

X, W, B = random((4, 3)), random((3, 2)), random((2,))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def ferry(line, status=0):
    done = subprocess.run([FERRY, *line.split()], capture_output=True, text=True, timeout=120)
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


def export(function, *inputs, vjp_order=0, shapes=None):
    exported = jax.export.export(jax.jit(function), platforms=["cpu"])(*(shapes or inputs))
    with open("f.jax", "wb") as file:
        file.write(exported.serialize(vjp_order))
    np.savez("in.npz", *jax.tree.leaves(inputs))


def results(line):
    ferry(line + " -o out.npz")
    with np.load("out.npz") as saved:
        return [saved[name] for name in saved.files]


def loss(params, x):
    return jnp.tanh(x @ params["w"] + params["b"]).sum(), x.max()


def test_inputs_go_by_name_number_or_common_part_and_other_results_follow():
    export(loss, {"b": B, "w": W}, X)
    (value, most), (by_params, by_x) = jax.value_and_grad(loss, (0, 1), has_aux=True)({"b": B, "w": W}, X)
    for names, want in [("x,params.w", [by_x, by_params["w"]]), ("params", by_params.values()), ("2", [by_x])]:
        for got, expected in zip(results(f"run f.jax -i in.npz --gradient {names}"), [value, *want, most], strict=True):
            np.testing.assert_allclose(got, expected, rtol=1e-5, atol=1e-6)
    assert "gradient.x: f32[4,3]" in ferry("run f.jax -i in.npz --gradient x")
    assert "run " in ferry("bench f.jax -i in.npz --gradient x")


def test_a_file_keeps_its_gradient_and_bound_weights_have_one():
    export(loss, {"b": B, "w": W}, X)
    np.savez("weights.npz", w=W, b=B)
    np.save("x.npy", X)
    want = results("run f.jax -i in.npz --gradient w")
    ferry("compile f.jax --weights weights.npz --gradient w -o f.ferry")
    for flags in ("", " --cpu x86-64-v3"):
        np.testing.assert_allclose(results("run f.ferry -i x.npy" + flags)[1], want[1], rtol=1e-5)
    assert [x.shape for x in results("run f.ferry -i x.npy --gradient x")] == [(), (4, 3), ()]


def test_dynamic_shapes_are_fixed_first():
    export(lambda x: (x**2).sum(), X, shapes=[jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 3"), X.dtype)])
    np.testing.assert_allclose(results("run f.jax -i in.npz --gradient 0")[1], 2 * X)
    assert "known only at run time" in ferry("compile f.jax --size n=1..9 --gradient 0 -o f.ferry", 1)


@pytest.mark.parametrize(("vjp_order", "factor"), [(0, 2), (1, 1)])
def test_an_export_s_own_gradient_is_used_and_checked(vjp_order, factor):
    export(lambda x, k: ((x * jax.lax.stop_gradient(x)).sum(), k + 1), X, np.int32(1), vjp_order=vjp_order)
    np.testing.assert_allclose(results("run f.jax -i in.npz --gradient x")[1], factor * X)
    ferry("compile f.jax --gradient x -o f.ferry")
    np.testing.assert_allclose(results("run f.ferry -i in.npz --cpu x86-64-v3")[1], factor * X)
    printed = ferry("check-gradient f.jax -i in.npz --gradient x", status=vjp_order)
    assert (
        "the gradient is off" if vjp_order else "The gradient agrees"
    ) + ": of 12 elements, the worst is x[" in printed


@pytest.mark.parametrize(
    ("function", "flags", "message"),
    [
        (lambda x, k: x.sum(), "--gradient y", "no input is named 'y'; the first is x"),
        (lambda x, k: x.sum(), "--gradient 2", "there is no input 2"),
        (lambda x, k: x.sum(), "--gradient 0,x", "differentiated twice by input 0 (x)"),
        (lambda x, k: x.sum() * k, "--gradient k", "no derivative by input 1 (k), whose elements are"),
        (lambda x, k: x, "--gradient x", "a gradient is that of one real number"),
        (lambda x, k: jax.lax.fori_loop(0, k, lambda _, x: x * x, x).sum(), "--gradient x", "add --max-trips N"),
        (lambda x, k: abs(jnp.linalg.eig(x[:3])[1]).sum(), "--gradient x", "no derivative of the eigenvectors"),
        (lambda x, k: jnp.linalg.qr(x, mode="raw")[0].sum(), "--gradient x", "no derivative of the reflectors"),
    ],
)
def test_a_mistake_gets_its_cause(function, flags, message):
    export(function, X, np.int32(2))
    printed = ferry(f"run f.jax -i in.npz {flags}", status=1)
    assert message in printed
    assert ("test_gradient_commands.py:" in printed) == ("no derivative of" in message or "trips" in message)


def test_the_pass_can_be_applied_twice():
    export(lambda x: (x**3).sum(), X)
    flags = ["--ferry-differentiate=gradient=0", "--ferry-differentiate=tangent=0", "--ferry-lower", "--ferry-optimize"]
    printed = subprocess.check_output([FERRY.with_name("ferry-opt"), "f.jax", *flags], text=True)
    assert 'ferry.parameter_names = ["x", "tangent.x"]' in printed
    assert "-> (tensor<f32>, tensor<4x3xf32>, tensor<f32>, tensor<4x3xf32>)" in printed
