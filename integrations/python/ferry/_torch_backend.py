"""`torch.compile(model, backend="ferry")`, for inference. PyTorch finds it by an entry point of the package."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

import ferry


class _Graph(torch.nn.Module):  # type: ignore[misc]
    """One of Dynamo's graphs, with its weights and its integers bound."""

    def __init__(self, graph: torch.fx.GraphModule, arguments: tuple[Any, ...], varying: list[int]) -> None:
        super().__init__()
        self.graph, self.arguments, self.varying = graph, list(arguments), varying

    def forward(self, *inputs: torch.Tensor) -> Any:
        given = dict(zip(self.varying, inputs, strict=True))
        return self.graph(*(given.get(i, own) for i, own in enumerate(self.arguments)))


def _is_weight(argument: Any) -> bool:
    return isinstance(argument, torch.nn.Parameter)


def _as_tensor(array: np.ndarray[Any, Any]) -> torch.Tensor:
    raw = torch.from_numpy(array.reshape(-1).view(f"u{min(array.itemsize, 8)}"))
    return raw.view(getattr(torch, array.dtype.name)).reshape(array.shape)


def _compile(graph: torch.fx.GraphModule, arguments: tuple[Any, ...]) -> Callable[[tuple[Any, ...]], list[Any]]:
    varying = [i for i, each in enumerate(arguments) if torch.is_tensor(each) and not _is_weight(each)]
    bound = tuple(each.detach() if _is_weight(each) else None if torch.is_tensor(each) else each for each in arguments)
    program = torch.export.export(_Graph(graph, bound, varying), tuple(arguments[i].clone() for i in varying))
    with tempfile.TemporaryDirectory() as folder:
        model = ferry.load(ferry.compile(program, Path(folder, "graph.ferry")))
    likes = [
        node.meta.get("val") if isinstance(node, torch.fx.Node) else node
        for node in program.graph.output_node().args[0]
    ]
    numbers = {spec.name: i for spec, i in zip(model.inputs, varying, strict=True)}

    def run(given: tuple[Any, ...]) -> list[Any]:
        results = model(*(given[i] for i in varying))
        own = []
        for spec, array in zip(model.outputs, results if isinstance(results, tuple) else [results], strict=True):
            if spec.name in numbers:
                given[numbers[spec.name]].copy_(_as_tensor(array))
            else:
                own.append(_as_tensor(array))
        rest = iter(own)
        return [None if like is None else next(rest) if torch.is_tensor(like) else next(rest).item() for like in likes]

    return run


def backend(graph: torch.fx.GraphModule, example_inputs: list[Any]) -> Callable[..., Any]:
    """Compiles for each set of shapes, and again when a parameter has changed."""
    if torch.is_grad_enabled() and any(torch.is_tensor(each) and each.requires_grad for each in example_inputs):
        raise RuntimeError("Ferry serves inference; call the model under torch.no_grad() or torch.inference_mode()")
    compiled: dict[object, Callable[[tuple[Any, ...]], list[Any]]] = {}
    weights: list[tuple[Any, int, int]] = []

    def run(*arguments: Any) -> list[Any]:
        now = [(x, x.data_ptr(), 0 if x.is_inference() else x._version) for x in arguments if _is_weight(x)]
        if [stamp[1:] for stamp in now] != [stamp[1:] for stamp in weights]:
            weights[:] = now  # Holding them keeps others from taking their addresses.
            compiled.clear()
        key = tuple(each.shape if torch.is_tensor(each) else each for each in arguments if not _is_weight(each))
        if key not in compiled:
            compiled[key] = _compile(graph, arguments)
        return compiled[key](arguments)

    return run
