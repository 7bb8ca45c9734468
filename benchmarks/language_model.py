"""Times the chat example beside llama.cpp, at 8 and 4 bits, and compares their files and perplexities.

Its packages are not among the tests': see docs/deploy.md.
"""

import argparse
import ctypes
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import ferry
import jax
import jax.numpy as jnp
import llama_cpp
import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from examples.deploy import chat

PIECE, PIECES, STEPS = 512, 12, 128
FORMATS = {"int8": llama_cpp.LLAMA_FTYPE_MOSTLY_Q8_0, "int4": llama_cpp.LLAMA_FTYPE_MOSTLY_Q4_0}
STORY = "<|im_start|>user\nWrite a long story.<|im_end|>\n<|im_start|>assistant\n"

Tokens = NDArray[np.int32]


def seconds(call: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


class Ferry:
    def __init__(self, folder: Path, bits: Any) -> None:
        self.file, self.bits = folder / f"libchat_{bits}.so", bits
        chat.build(self.file, bits)
        self.model = ferry.load(self.file, name="chat", channels={"token": lambda _: None})

    def generate(self, prompt: Tokens, steps: int) -> None:
        if self.model(prompt, np.int32(steps)) != steps:
            raise ValueError("the answer ended early")

    def logits(self, pieces: Tokens) -> list[NDArray[Any]]:
        def score(tokens: jax.Array, weights: chat.Weights) -> jax.Array:
            empty = jnp.zeros((chat.GROUPS, chat.CONTEXT, chat.HEAD_SIZE))
            return chat.logits(weights, chat.read(weights, [(empty, empty)] * chat.LAYERS, tokens, jnp.int32(0))[0])

        weights, file = hf_hub_download(chat.MODEL, "model.safetensors"), self.file.with_suffix(".ferry")
        exported = jax.export.export(jax.jit(score))(pieces[0], load_file(weights))
        ferry.compile(exported, file, weights=weights, quantize=self.bits, quantize_activations=True)
        return list(map(ferry.load(file), pieces))


class Llama:
    def __init__(self, folder: Path, bits: str, source: Path) -> None:
        self.file = folder / f"{bits}.gguf"
        options = llama_cpp.llama_model_quantize_default_params()
        options.ftype = FORMATS[bits]
        if llama_cpp.llama_model_quantize(bytes(source), bytes(self.file), ctypes.byref(options)) != 0:
            raise ValueError(f"llama.cpp cannot quantize {source}")
        self.model = self.open()

    def open(self, **options: object) -> Any:
        threads = dict.fromkeys(["n_threads", "n_threads_batch"], len(os.sched_getaffinity(0)))
        return llama_cpp.Llama(str(self.file), n_ctx=chat.CONTEXT, flash_attn=True, verbose=False, **threads, **options)

    def generate(self, prompt: Tokens, steps: int) -> None:
        """It picks no tokens, as llama-bench does not."""
        self.model.reset()
        self.model.eval(prompt.tolist())
        for token in range(steps):
            self.model.eval([token])

    def logits(self, pieces: Tokens) -> list[NDArray[Any]]:
        model, results = self.open(logits_all=True), []
        for piece in pieces:
            model.reset()
            model.eval(piece.tolist())
            results.append(model.scores[:PIECE].copy())
        return results


def perplexity(side: Ferry | Llama, pieces: Tokens) -> float:
    """Of the second half of each piece."""
    places = np.arange(PIECE // 2, PIECE - 1)
    pairs = zip(side.logits(pieces), pieces, strict=True)
    return float(np.exp(-np.mean([jax.nn.log_softmax(logits)[places, piece[places + 1]] for logits, piece in pairs])))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gguf", type=Path, help="the model in bf16, from llama.cpp's converter; files go beside it")
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    tokenizer = Tokenizer.from_file(hf_hub_download(chat.MODEL, "tokenizer.json"))
    story, text = (np.array(tokenizer.encode(x).ids, np.int32) for x in (STORY, "".join(topics.values())))
    pieces = text[: PIECES * PIECE].reshape(PIECES, PIECE)
    print(f"{'':12}{'decode/s':>10}{'prefill/s':>11}{'MB':>8}{'perplexity':>12}")
    for bits in FORMATS:
        sides: list[Ferry | Llama] = [Ferry(options.gguf.parent, bits), Llama(options.gguf.parent, bits, options.gguf)]
        rates: list[list[tuple[float, float]]] = [[], []]
        for _ in range(options.rounds):
            for side, own in zip(sides, rates, strict=True):
                prefill = seconds(side.generate, pieces[0], 0)
                decode = seconds(side.generate, story, STEPS) - seconds(side.generate, story, 0)
                own.append((STEPS / decode, PIECE / prefill))
        for side, own in zip(sides, rates, strict=True):
            decode, prefill = map(statistics.median, zip(*own, strict=True))
            sizes = f"{side.file.stat().st_size / 1e6:8.1f}{perplexity(side, pieces):12.2f}"
            print(f"{type(side).__name__:6}{bits:6}{decode:10.0f}{prefill:11.0f}{sizes}", flush=True)


if __name__ == "__main__":
    main()
