"""A chat with SmolLM2. Each answer is one call of a compiled library, which streams its tokens through a channel.

pip install ferry-compiler huggingface_hub safetensors "tokenizers>=1"
python chat.py --quantize int4
"""

import argparse
import sys
from pathlib import Path
from typing import Any

import ferry
import jax
import jax.numpy as jnp
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LAYERS, GROUPS, HEAD_SIZE, ROTARY_BASE, END = 30, 3, 64, 100_000, 2
LONGEST_PROMPT, CONTEXT = 1024, 2048

Weights = dict[str, jax.Array]
# For each layer, keys and values of [group, position, HEAD_SIZE].
Cache = list[tuple[jax.Array, jax.Array]]


def normalize(weights: Weights, name: str, x: jax.Array) -> jax.Array:
    return x * jax.lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-5) * weights[f"{name}.weight"]


def dense(weights: Weights, name: str, x: jax.Array) -> jax.Array:
    return x @ weights[f"{name}.weight"].astype(jnp.float32).T


def read(weights: Weights, cache: Cache, tokens: jax.Array, start: jax.Array) -> tuple[jax.Array, Cache]:
    """The last layer's states for `tokens`, which follow `start` earlier ones."""
    count = tokens.shape[0]
    positions = start + jnp.arange(count)
    angles = positions[:, None, None, None] * ROTARY_BASE ** -np.linspace(0, 1, HEAD_SIZE // 2, False, dtype=np.float32)
    cos, sin = jnp.cos(angles), jnp.sin(angles)

    def rotate(x: jax.Array) -> jax.Array:
        low, high = jnp.split(x, 2, -1)
        return jnp.concatenate([low * cos - high * sin, high * cos + low * sin], -1)

    # Masks of this form tell the compiler that only the filled part of the cache matters.
    filled = jnp.arange(CONTEXT) < start + count
    visible = filled & (jnp.arange(CONTEXT) <= positions[:, None])
    x = weights["model.embed_tokens.weight"][tokens].astype(jnp.float32)
    updated = []
    for number, (keys, values) in enumerate(cache):
        layer = f"model.layers.{number}"
        y = normalize(weights, f"{layer}.input_layernorm", x)
        query, key, value = (
            dense(weights, f"{layer}.self_attn.{kind}_proj", y).reshape(count, GROUPS, -1, HEAD_SIZE) for kind in "qkv"
        )
        keys = jax.lax.dynamic_update_slice_in_dim(keys, rotate(key)[:, :, 0].swapaxes(0, 1), start, 1)
        values = jax.lax.dynamic_update_slice_in_dim(values, value[:, :, 0].swapaxes(0, 1), start, 1)
        updated.append((keys, values))
        scores = jnp.einsum("nghd,gkd->ghnk", rotate(query), keys) / HEAD_SIZE**0.5
        attention = jax.nn.softmax(scores, where=visible)
        mixed = jnp.einsum("ghnk,gkd->nghd", attention, jnp.where(filled[:, None], values, 0))
        x += dense(weights, f"{layer}.self_attn.o_proj", mixed.reshape(x.shape))
        y = normalize(weights, f"{layer}.post_attention_layernorm", x)
        hidden = jax.nn.silu(dense(weights, f"{layer}.mlp.gate_proj", y)) * dense(weights, f"{layer}.mlp.up_proj", y)
        x += dense(weights, f"{layer}.mlp.down_proj", hidden)
    return x, updated


def logits(weights: Weights, states: jax.Array) -> jax.Array:
    return dense(weights, "model.embed_tokens", normalize(weights, "model.norm", states))


def predict(weights: Weights, cache: Cache, tokens: jax.Array, start: jax.Array) -> tuple[jax.Array, Cache]:
    states, updated = read(weights, cache, tokens, start)
    return jnp.argmax(logits(weights, states[-1])), updated


def answer(prompt: jax.Array, limit: jax.Array, weights: Weights) -> jax.Array:
    """Sends up to `limit` tokens, and gives their number."""
    length = jnp.int32(prompt.shape[0])

    def step(state: tuple[jax.Array, jax.Array, Cache]) -> tuple[jax.Array, jax.Array, Cache]:
        position, token, cache = state
        ferry.send("token", token)
        return position + 1, *predict(weights, cache, token[None], position)

    empty = jnp.zeros((GROUPS, CONTEXT, HEAD_SIZE))
    first = length, *predict(weights, [(empty, empty)] * LAYERS, prompt, jnp.int32(0))
    last = jnp.minimum(length + limit, CONTEXT)
    end: jax.Array = jax.lax.while_loop(lambda state: (state[0] < last) & (state[1] != END), step, first)[0]
    return end - length


def build(library: Path, quantize: Any) -> None:
    file = hf_hub_download(MODEL, "model.safetensors")
    prompt = jax.ShapeDtypeStruct(jax.export.symbolic_shape("length", constraints=[f"length <= {CONTEXT}"]), np.int32)
    exported = jax.export.export(jax.jit(answer))(prompt, np.int32(0), load_file(file))
    ferry.compile(
        exported,
        library,
        name="chat",
        cpu="native",
        sizes={"length": (1, LONGEST_PROMPT)},
        weights=file,
        quantize=quantize,
        quantize_activations=bool(quantize),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quantize", choices=["int8", "int4"])
    parser.add_argument("--limit", type=int, default=512, help="the most tokens in an answer")
    options = parser.parse_args()
    library = Path(f"libchat_{options.quantize or 'bf16'}.so")
    if not library.exists():
        build(library, options.quantize)
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    stream = DecodeStream(skip_special_tokens=True)
    history: list[int] = []

    def show(token: np.ndarray[Any, Any]) -> None:
        history.append(int(token))
        print(stream.step(tokenizer, int(token)) or "", end="", flush=True)

    model = ferry.load(library, name="chat", channels={"token": show})
    print("> ", end="", flush=True)
    for line in sys.stdin:
        history += tokenizer.encode(f"<|im_start|>user\n{line.strip()}<|im_end|>\n<|im_start|>assistant\n").ids
        model(np.int32(history[-LONGEST_PROMPT:]), np.int32(options.limit))
        history += tokenizer.encode("<|im_end|>\n").ids
        print("\n> ", end="", flush=True)


if __name__ == "__main__":
    main()
