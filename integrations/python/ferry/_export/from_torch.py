"""What `torch.export` gives, by way of torchax, which says each of PyTorch's ops in JAX."""

import re
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import torch
from numpy.typing import NDArray
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Node
from torch.utils import _pytree as pytree

from ferry._export.exported import Arrays, CompileError, Exported, distinct

# torchax would add a "jax" device to PyTorch for good, after which torch.compile fails in the whole process.
with mock.patch("torch.utils.rename_privateuse1_backend"), mock.patch("torch._register_device_module"):
    import torchax.decompositions
    import torchax.export
    import torchax.ops.jaten  # Importing it registers the ops.

_WIDE = torch.int64, torch.uint64, torch.float64, torch.complex128


def load(path: Path) -> ExportedProgram:
    try:
        return torch.export.load(path)
    except Exception as error:  # A damaged archive fails in many ways.
        raise CompileError(f"{path}: torch.export.load cannot read it: {error}") from error


def dtype_of(dtype: torch.dtype) -> np.dtype[Any]:
    return np.dtype(jnp.dtype(str(dtype).removeprefix("torch.")))


def _as_numpy(tensor: torch.Tensor) -> NDArray[Any]:
    """By way of bytes, since PyTorch does not know that NumPy has bfloat16."""
    flat = tensor.detach().cpu().resolve_conj().contiguous().reshape(-1)
    array: NDArray[Any] = flat.view(torch.uint8).numpy().view(dtype_of(tensor.dtype)).reshape(tensor.shape)
    return array


def _place_of(node: Node) -> str:
    """The innermost line that is not PyTorch's own."""
    frames = re.findall(r'File "(.*)", line (\d+).*\n(.*)', node.meta.get("stack_trace") or "")
    own = [frame for frame in frames if not Path(frame[0]).is_relative_to(Path(torch.__file__).parent)]
    return "{}:{}: in `{}`".format(*(part.strip() for part in own[-1])) if own else node.name


class _Interpreter(torchax.export.JaxInterpreter):  # type: ignore[misc]
    def run_node(self, node: Node) -> Any:
        # With 64 bits at hand torchax uses them needlessly, as for a pool's first value.
        likes = [pytree.tree_leaves(each.meta.get("val"))[:1] for each in [node, *node.all_input_nodes]]
        is_wide = any(torch.is_tensor(like) and like.dtype in _WIDE for like in pytree.tree_leaves(likes))
        try:
            with jax.enable_x64(is_wide or node.op != "call_function"):
                result = super().run_node(node)
        except Exception as error:  # torchax raises errors of every kind.
            cause = "it has no rule for it" if isinstance(error, AssertionError) else str(error).partition("\n")[0]
            raise CompileError(f"{_place_of(node)}: torchax cannot export {node.target}: {cause}") from error
        # JAX promotes types in its own way.
        like = node.meta.get("val")
        return jnp.asarray(result, dtype_of(like.dtype)) if torch.is_tensor(like) and result is not None else result


class _Sizes:
    """JAX's symbolic sizes for PyTorch's."""

    def __init__(self, program: ExportedProgram, inputs: Iterable[Node]) -> None:
        self._names: dict[Any, str] = {}
        self.bounds: dict[str, tuple[int, int]] = {}
        dynamic = [
            (f"{node.name}_{dim}", size.node)
            for node in inputs
            for dim, size in enumerate(node.meta["val"].shape)
            if isinstance(size, torch.SymInt) and size.node.expr.free_symbols
        ]
        for place, size in dynamic:
            for symbol in size.expr.free_symbols - self._names.keys():
                sources = size.shape_env.var_to_sources.get(symbol, [])
                given = (size.shape_env.source_name_to_debug_name.get(source.name, "") for source in sources)
                self._names[symbol] = next(filter(str.isidentifier, given), place)
        constraints = []
        ranges = {}
        for symbol, name in self._names.items():
            stated = program.range_constraints[symbol]
            # PyTorch traces as if a size were 2 or more, and then accepts 1 as well.
            least = int(stated.lower) if stated.lower > 2 else 1
            constraints.append(f"{name} >= {least}")
            if stated.upper.is_Integer:
                ranges[symbol] = least, int(stated.upper)
                constraints.append(f"{name} <= {stated.upper}")
        self._scope = jax.export.SymbolicScope(constraints)
        for _, size in dynamic:
            if size.expr.free_symbols <= ranges.keys():
                low, high = (int(size.expr.subs({s: ends[i] for s, ends in ranges.items()})) for i in (0, 1))
                self.bounds[str(self._of(size.expr))] = low, high

    def _of(self, expression: Any) -> Any:
        text = re.sub(
            r"\b[a-z]\d+\b", lambda match: {str(s): n for s, n in self._names.items()}[match[0]], str(expression)
        )
        return jax.export.symbolic_shape(text, scope=self._scope)[0]

    def like(self, tensor: torch.Tensor) -> jax.ShapeDtypeStruct:
        shape = [self._of(size.node.expr) if isinstance(size, torch.SymInt) else size for size in tensor.shape]
        return jax.ShapeDtypeStruct(shape, dtype_of(tensor.dtype))


def _result_names(program: ExportedProgram) -> list[str]:
    """From the keys of the dictionaries that the model returns."""
    structure = program.call_spec.out_spec
    leaves, _ = pytree.tree_flatten_with_path(pytree.tree_unflatten([0] * structure.num_leaves, structure))
    return ["_".join(re.findall(r"\w+", pytree.keystr(path))) if path else "" for path, _ in leaves]


def export(program: ExportedProgram) -> Exported:
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        program = program.run_decompositions(
            {**torch.export.default_decompositions(), **torchax.decompositions.DECOMPOSITIONS}
        )
    signature, nodes = program.graph_signature, program.graph.find_nodes(op="placeholder")
    mutated = {spec.target for spec in signature.output_specs if spec.kind != OutputKind.USER_OUTPUT}
    tensors = {**program.state_dict, **program.constants}

    inputs: dict[str, Node] = {}
    state: Arrays = {}
    weights: Arrays = {}
    source_of: dict[Node, str] = {}
    first_name_of: dict[object, str] = {}  # Tied weights are stored once.
    for node, spec in zip(nodes, signature.input_specs, strict=True):
        if spec.kind == InputKind.USER_INPUT and torch.is_tensor(node.meta["val"]):
            inputs[source_of.setdefault(node, node.name)] = node
        elif spec.kind == InputKind.USER_INPUT and isinstance(node.meta["val"], torch.SymInt):
            raise CompileError(f"the input {node.name} is a dynamic integer; pass it as a tensor")
        elif spec.target in tensors:
            tensor = tensors[spec.target]
            identity = tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride(), spec.target in mutated
            name = source_of[node] = first_name_of.setdefault(identity, spec.target)
            (state if name in mutated else weights)[name] = _as_numpy(tensor)

    own_names = iter(_result_names(program))
    names = [
        spec.target or "result_" * (own := next(own_names))[:1].isdigit() + own or "result"
        for spec in signature.output_specs
    ]
    # The model's own results come first. Those that are None have no array.
    yielded = program.graph.output_node().args[0]
    order = sorted((i for i in range(len(names)) if yielded[i] is not None), key=lambda i: names[i] in mutated)
    parameters = [*inputs, *state, *weights]

    def function(*arrays: Any) -> list[Any]:
        by_name = dict(zip(parameters, arrays, strict=True))
        arguments = (by_name[source_of[node]] if node in source_of else node.meta["val"] for node in nodes)
        results = _Interpreter(program.graph_module).run(*arguments, enable_io_processing=False)
        return [results[i] for i in order]

    sizes = _Sizes(program, inputs.values())
    likes = [sizes.like(node.meta["val"]) for node in inputs.values()]
    likes += [jax.ShapeDtypeStruct(array.shape, array.dtype) for array in (state | weights).values()]
    with jax.enable_x64(True):
        exported = jax.export.export(jax.jit(function, keep_unused=True), platforms=["cpu"])(*likes)
    result_names = distinct([names[i] for i in order])
    return Exported("the model", bytes(exported.serialize()), parameters, result_names, weights, state, sizes.bounds)
