"""Greedy generation with the published GPT-2 weights, as one compiled call with a key-value cache.

pip install huggingface_hub safetensors "tokenizers>=1"
python gpt2.py "Alan Turing theorized that computers would one day become"
"""

import argparse
import functools

import jax
import jax.numpy as jnp
import numpy as np
from beside_xla import run_on_both
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer

MODEL = "openai-community/gpt2"
LAYERS, HEADS, HEAD_SIZE, CONTEXT = 12, 12, 64, 1024

Weights = dict[str, jax.Array]
# For each layer, keys and values of [head, position, HEAD_SIZE].
Cache = list[tuple[jax.Array, jax.Array]]


def normalize(weights: Weights, name: str, x: jax.Array) -> jax.Array:
    return jax.nn.standardize(x, epsilon=1e-5) * weights[f"{name}.weight"] + weights[f"{name}.bias"]


def dense(weights: Weights, name: str, x: jax.Array) -> jax.Array:
    return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]


def predict(weights: Weights, cache: Cache, tokens: jax.Array, start: jax.Array) -> tuple[jax.Array, Cache]:
    """Reads `tokens`, which follow `start` earlier ones, and gives the likeliest next one."""
    positions = start + jnp.arange(len(tokens))
    x = weights["wte.weight"][tokens] + weights["wpe.weight"][positions]
    updated = []
    for layer, (keys, values) in enumerate(cache):
        projected = dense(weights, f"h.{layer}.attn.c_attn", normalize(weights, f"h.{layer}.ln_1", x))
        query, key, value = projected.reshape(-1, 3, HEADS, HEAD_SIZE).transpose(1, 2, 0, 3)
        keys = jax.lax.dynamic_update_slice_in_dim(keys, key, start, 1)
        values = jax.lax.dynamic_update_slice_in_dim(values, value, start, 1)
        updated.append((keys, values))
        visible = jnp.arange(keys.shape[1]) <= positions[:, None]
        attention = jax.nn.softmax(jnp.where(visible, query @ keys.mT / HEAD_SIZE**0.5, -jnp.inf))
        x += dense(weights, f"h.{layer}.attn.c_proj", (attention @ values).swapaxes(0, 1).reshape(x.shape))
        hidden = jax.nn.gelu(dense(weights, f"h.{layer}.mlp.c_fc", normalize(weights, f"h.{layer}.ln_2", x)))
        x += dense(weights, f"h.{layer}.mlp.c_proj", hidden)
    return jnp.argmax(weights["wte.weight"] @ normalize(weights, "ln_f", x[-1])), updated


def generate(weights: Weights, prompt: jax.Array, count: int) -> jax.Array:
    def step(state: tuple[jax.Array, Cache], position: jax.Array) -> tuple[tuple[jax.Array, Cache], jax.Array]:
        token, cache = state
        return predict(weights, cache, token[None], position), token

    empty = jnp.zeros((HEADS, len(prompt) + count, HEAD_SIZE))
    first = predict(weights, [(empty, empty)] * LAYERS, prompt, jnp.array(0))
    (last, _), tokens = jax.lax.scan(step, first, len(prompt) + jnp.arange(count - 1))
    return jnp.append(tokens, last)


def main() -> None:
    parser = argparse.ArgumentParser(description="Continues a text with GPT-2, on XLA:CPU and on Ferry.")
    parser.add_argument("prompt", nargs="?", default="Alan Turing theorized that computers would one day become")
    parser.add_argument("--tokens", type=int, default=32, help="how many to generate")
    options = parser.parse_args()
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()
    prompt = np.array(tokenizer.encode(options.prompt).ids, np.int32)
    if not 0 < len(prompt) < len(prompt) + options.tokens <= CONTEXT:
        parser.error(f"the prompt and its continuation need a token each, and at most {CONTEXT} together")
    weights = load_file(hf_hub_download(MODEL, "model.safetensors"))

    expected, tokens = run_on_both(jax.jit(functools.partial(generate, count=options.tokens)), weights, prompt)
    print(options.prompt + tokenizer.decode(tokens.tolist()))
    np.testing.assert_array_equal(tokens, expected)


if __name__ == "__main__":
    main()
