"""Trains a small convolutional network to read distorted digits, and exports it for Ferry.

  ./dev python examples/digits/train.py

Rewrites the files beside it: model.mlir, weights.npz, and some unseen images as images.npy and images.txt.
"""

import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

Params = dict[str, jax.Array]

SIZE = 12
SHOWN = [3, 1, 4, 1, 5, 9, 2]
FONT = """
.###. ..#.. .###. ####. ...#. ##### ..##. ##### .###. .###.
#...# .##.. #...# ....# ..##. #.... .#... ....# #...# #...#
#...# ..#.. ....# ....# .#.#. ####. #.... ...#. #...# #...#
#...# ..#.. ...#. .###. #..#. ....# ####. ..#.. .###. .####
#...# ..#.. ..#.. ....# ##### ....# #...# .#... #...# ....#
#...# ..#.. .#... ....# ...#. #...# #...# .#... #...# ...#.
.###. .###. ##### ####. ...#. .###. .###. .#... .###. .##..
"""
GLYPHS = np.array([[[c == "#" for c in glyph] for glyph in row.split()] for row in FONT.strip().splitlines()])


def draw(key: jax.Array, digit: jax.Array) -> jax.Array:
    """One digit, randomly stretched, sheared, moved and speckled."""
    warp_key, shift_key, noise_key = jax.random.split(key, 3)
    warp = 0.7 * jnp.eye(2) + 0.07 * jax.random.normal(warp_key, (2, 2))
    centre = jnp.array([3, 2]) + 0.4 * jax.random.normal(shift_key, (2,))
    points = (jnp.indices((SIZE, SIZE)).transpose(1, 2, 0) - (SIZE - 1) / 2) @ warp + centre
    glyph = jnp.asarray(GLYPHS, jnp.float32)[:, digit]
    ink = jax.scipy.ndimage.map_coordinates(glyph, [points[..., 0], points[..., 1]], order=1)
    return jnp.clip(1.2 * ink + 0.1 * jax.random.normal(noise_key, ink.shape), 0, 1)


def draw_all(key: jax.Array, digits: jax.Array) -> jax.Array:
    return jax.vmap(draw)(jax.random.split(key, len(digits)), digits)


def logits(params: Params, images: jax.Array) -> jax.Array:
    x = images[..., None]
    for layer in ("conv1", "conv2"):
        x = jax.lax.conv_general_dilated(x, params[layer], (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))
        x = jnp.maximum(x + params[f"{layer}_bias"], 0)
        x = jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
    return x.reshape(len(x), -1) @ params["dense"]


def read_digits(params: Params, images: jax.Array) -> dict[str, jax.Array]:
    probabilities = jax.nn.softmax(logits(params, images))
    return {"digit": probabilities.argmax(-1), "confidence": probabilities.max(-1)}


@jax.jit
def train_step(params: Params, key: jax.Array) -> Params:
    digits = jnp.arange(80) % 10

    def loss(params: Params) -> jax.Array:
        return -jax.nn.log_softmax(logits(params, draw_all(key, digits)))[jnp.arange(len(digits)), digits].mean()

    gradients = jax.grad(loss)(params)
    return {name: value - 0.1 * gradients[name] for name, value in params.items()}


def train() -> Params:
    shapes = {
        "conv1": (3, 3, 1, 8),
        "conv1_bias": (8,),
        "conv2": (3, 3, 8, 16),
        "conv2_bias": (16,),
        "dense": (144, 10),
    }
    random = np.random.default_rng(0)
    params = {name: jnp.asarray(random.normal(0, 0.15, shape), jnp.float32) for name, shape in shapes.items()}
    for key in jax.random.split(jax.random.key(0), 1000):
        params = train_step(params, key)
    return params


def export(params: Params, images: jax.Array) -> str:
    """StableHLO text with the parameters' names, by which Ferry finds the weights.

    as_text(debug_info=True) writes the same names, but also the path of every source file.
    """
    names = [f"params[{name!r}]" for name in sorted(params)] + ["images"]
    text = jax.jit(read_digits).lower(params, images).as_text()
    return re.sub(r"%arg(\d+): tensor<\w+>", lambda m: f'{m[0]} loc("{names[int(m[1])]}")', text, count=len(names))


def as_text(images: jax.Array) -> str:
    shades = np.array(list("  .+#"))[np.asarray(jnp.hstack(list(images)) * 4.99, int)]
    return "".join("".join(row).rstrip() + "\n" for row in shades)


def main() -> None:
    params = train()
    digits = jnp.arange(2000) % 10
    accuracy = (read_digits(params, draw_all(jax.random.key(1), digits))["digit"] == digits).mean()
    print(f"{accuracy:.1%} of {len(digits)} unseen images are read correctly")

    folder, images = Path(__file__).parent, draw_all(jax.random.key(2), jnp.array(SHOWN))
    (folder / "model.mlir").write_text(export(params, images))
    (folder / "images.txt").write_text(as_text(images))
    np.save(folder / "images.npy", images)
    np.savez(folder / "weights.npz", allow_pickle=False, **params)


if __name__ == "__main__":
    main()
