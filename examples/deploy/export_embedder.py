"""Compiles a sentence embedder for any batch and length, and saves its vocabulary, for embed.c.

pip install "ferry-compiler[torch]" transformers
python export_embedder.py
"""

from pathlib import Path

import ferry
import torch
from transformers import AutoModel, AutoTokenizer

MODEL = "sentence-transformers/all-MiniLM-L6-v2"


class Embedder(torch.nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.encoder = AutoModel.from_pretrained(MODEL)

    def forward(self, tokens: torch.Tensor) -> dict[str, torch.Tensor]:
        """Token 0 fills up the shorter sentences of a batch."""
        mask = tokens != 0
        states = self.encoder(tokens, attention_mask=mask).last_hidden_state
        return {"embeddings": torch.nn.functional.normalize((states * mask[..., None]).sum(1))}


if __name__ == "__main__":
    sizes = {0: torch.export.Dim("batch", max=16), 1: torch.export.Dim("length", max=512)}
    program = torch.export.export(Embedder().eval(), (torch.ones(2, 8, dtype=torch.int64),), dynamic_shapes=[sizes])
    ferry.compile(program, "libembedder.so")
    vocabulary = AutoTokenizer.from_pretrained(MODEL).get_vocab()
    Path("vocabulary.txt").write_text("\n".join(sorted(vocabulary, key=vocabulary.get)) + "\n", encoding="utf-8")
