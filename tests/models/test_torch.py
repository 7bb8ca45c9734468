"""Models from PyTorch. `./dev models` runs these."""

import subprocess
import sys
from pathlib import Path

import ferry
import numpy as np
import pytest
import torch
from ferry._files import command_path
from torch.export import Dim

EXAMPLES = Path(__file__).parents[2] / "examples/deploy"


def assert_close(got, want):
    np.testing.assert_allclose(got, want.detach().numpy(), rtol=1e-4, atol=1e-4, strict=True)


def network():
    torch.manual_seed(0)
    layers = torch.nn.Conv2d(3, 32, 3), torch.nn.BatchNorm2d(32), torch.nn.ReLU(), torch.nn.MaxPool2d(2)
    return torch.nn.Sequential(*layers, torch.nn.Flatten(), torch.nn.Linear(32 * 9, 10)).eval()


def test_a_dynamic_batch(tmp_path):
    model = network()
    program = torch.export.export(model, (torch.randn(2, 3, 8, 8),), dynamic_shapes=[{0: Dim("batch", max=16)}])
    loaded = ferry.load(ferry.compile(program, tmp_path / "libmodel.so"))
    for batch in 1, 5, 16:
        x = torch.randn(batch, 3, 8, 8)
        assert_close(loaded(x), model(x))


def test_the_command_takes_a_file(tmp_path):
    model, x = network(), torch.randn(2, 3, 8, 8)
    torch.export.save(torch.export.export(model, (x,)), tmp_path / "model.pt2")
    subprocess.run([command_path(), "compile", "model.pt2", "-o", "libmodel.so"], cwd=tmp_path, check=True)
    assert_close(ferry.load(tmp_path / "libmodel.so")(x), model(x))


def test_names_types_and_mutated_buffers_are_kept(tmp_path):
    class Counter(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.tensor([2**40]))

        def forward(self, step):
            self.total += step
            return {"twice": self.total * 2}

    loaded = ferry.load(ferry.compile(torch.export.export(Counter(), (torch.tensor([1]),)), tmp_path / "a.ferry"))
    assert [loaded(step=np.int64([3])).item() for _ in range(2)] == [2**41 + 6, 2**41 + 12]
    assert [spec.name for spec in loaded.outputs] == ["twice"] and list(loaded.state) == ["total"]


def test_an_op_that_the_exporter_lacks_names_the_line(tmp_path):
    @torch.library.custom_op("test::odd", mutates_args=())
    def odd(x: torch.Tensor) -> torch.Tensor:
        return x.clone()

    odd.register_fake(torch.empty_like)

    class Odd(torch.nn.Module):
        def forward(self, x):
            return odd(x)

    with pytest.raises(ferry.CompileError, match=r"test_torch.py:\d+: in `return odd\(x\)`"):
        ferry.compile(torch.export.export(Odd(), (torch.ones(2),)), tmp_path / "a.ferry")


def test_torch_compile_follows_shapes_and_parameters():
    model = network()
    compiled = torch.compile(model, backend="ferry")
    with torch.no_grad():
        for batch in 2, 3, 3:
            x = torch.randn(batch, 3, 8, 8)
            assert_close(compiled(x).numpy(), model(x))
            model[0].weight.mul_(2)


def test_an_encoder_at_any_batch_and_length(tmp_path):
    from transformers import BertConfig, BertModel

    config = BertConfig(vocab_size=99, hidden_size=64, num_hidden_layers=2, num_attention_heads=2, intermediate_size=96)
    model = BertModel(config).eval()
    dims = {0: Dim("batch", max=4), 1: Dim("length", max=128)}
    example = {"input_ids": torch.ones(2, 9, dtype=torch.int64), "attention_mask": torch.ones(2, 9, dtype=torch.int64)}
    program = torch.export.export(model, (), example, dynamic_shapes=dict.fromkeys(example, dims))
    loaded = ferry.load(ferry.compile(program, tmp_path / "model.ferry"))
    for shape in (1, 7), (4, 128), (3, 33):
        inputs = {"input_ids": torch.randint(99, shape), "attention_mask": torch.ones(shape, dtype=torch.int64)}
        inputs["attention_mask"][0, 5:] = 0
        assert_close(loaded(**inputs)[0], model(**inputs).last_hidden_state)


def test_the_embedding_example(tmp_path):
    subprocess.run([sys.executable, EXAMPLES / "export_embedder.py"], cwd=tmp_path, check=True)
    build = ["cc", EXAMPLES / "embed.c", "-I.", "-L.", "-lembedder", "-Wl,-rpath,.", "-o", "embed"]
    subprocess.run(build, cwd=tmp_path, check=True)
    sentences = "A man is eating food.", "A man eats unsalted bread.", "The sky is blue."
    lines = subprocess.check_output(["./embed", *sentences], cwd=tmp_path, text=True).splitlines()
    same, near, far = (float(line.split()[0]) for line in lines)
    assert same == 1 and near > 0.4 > 0.2 > far


@pytest.mark.parametrize("flags", [[], ["--quantize=int4"]])
def test_the_chat_example(flags, tmp_path):
    command = [sys.executable, EXAMPLES / "chat.py", "--limit=20", *flags]
    assert "Paris" in subprocess.check_output(command, cwd=tmp_path, text=True, input="What is France's capital?\n")
