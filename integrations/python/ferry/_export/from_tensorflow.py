"""A `tf.function`, a Keras model or a SavedModel, by way of TensorFlow's own bridge to XLA."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from ferry._export.exported import CompileError, Exported, distinct


def _load(path: Path) -> Any:
    try:
        return tf.keras.models.load_model(path, compile=False) if path.is_file() else tf.saved_model.load(path)
    except Exception as error:  # A damaged file fails in many ways.
        raise CompileError(f"{path}: TensorFlow cannot read it: {error}") from error


def _function_of(model: Any) -> tuple[Callable[..., Any], Sequence[Any] | None]:
    """Something to call with the inputs in order, and their specs if the model knows them."""
    if isinstance(model, tf.keras.Model):
        known = getattr(model, "inputs", None)
        structure = getattr(model, "input", None) if known and len(known) > 1 else None

        def call(*arrays: Any) -> Any:
            given = tf.nest.pack_sequence_as(structure, arrays) if structure else arrays
            return model(given[0] if len(arrays) == 1 else given, training=False)

        return call, known and [tf.TensorSpec(x.shape, x.dtype, x.name) for x in known]
    if not hasattr(model, "signatures"):
        return model, model.input_signature
    signatures = dict(model.signatures)
    if "serving_default" not in signatures and len(signatures) != 1:
        raise CompileError(f"the SavedModel needs one signature, or serving_default, but has {list(signatures)}")
    signature = signatures.get("serving_default") or signatures.popitem()[1]
    specs = signature.structured_input_signature[1]
    return lambda *arrays: signature(**dict(zip(specs, arrays, strict=True))), list(specs.values())


def _fixed(number: int, like: Any, shapes: Mapping[int, Sequence[int]]) -> Any:
    spec = like if isinstance(like, tf.TensorSpec) else tf.TensorSpec(np.shape(like), like.dtype)
    shape = tf.TensorShape(shapes.get(number, spec.shape))
    if not shape.is_fully_defined() or not shape.is_compatible_with(spec.shape):
        raise CompileError(
            f"input {number} has the shape {spec.shape}, and TensorFlow's exporter needs a fixed one that fits it;"
            f" give --shape {number}=SIZES, or `shapes` in Python"
        )
    return tf.TensorSpec(shape, spec.dtype, spec.name)


def _explain(error: Exception) -> str:
    """The innermost line that is not TensorFlow's own, and the cause."""
    text = str(error)
    frames = re.findall(r'File "([^"]*)", line (\d+)', text)
    own = [frame for frame in frames if not re.search(r"[/\\](tensorflow|keras|ferry)[/\\]", frame[0])]
    return ("{}:{}: ".format(*own[-1]) if own else "") + f"TensorFlow cannot export this: {text.strip()}"


def export(model: Any, inputs: Sequence[Any] | None, shapes: Mapping[int, Sequence[int]]) -> Exported:
    model = _load(model) if isinstance(model, Path) else model
    function, known = _function_of(model)
    likes = known if inputs is None else inputs
    if likes is None:
        raise CompileError("the model does not know its inputs; give `inputs`")
    specs = [_fixed(number, like, shapes) for number, like in enumerate(likes)]
    compiled = tf.function(lambda *arrays: function(*arrays), jit_compile=True, autograph=False)
    try:
        concrete = compiled.get_concrete_function(*specs)
        text: str = compiled.experimental_get_compiler_ir(*specs)(stage="stablehlo")
    except (ValueError, tf.errors.OpError) as error:
        raise CompileError(_explain(error)) from error

    # What the function captured follows its inputs. A variable that it assigns has a result too, after the others.
    variables = {id(variable.handle): variable for variable in concrete.variables}
    captured = [variables.get(id(tensor), tensor) for tensor in concrete.captured_inputs]
    own_names = getattr(getattr(model, "function_spec", None), "arg_names", [])
    names = [spec.name or (own_names[i] if i < len(own_names) else f"input_{i}") for i, spec in enumerate(specs)]
    names = distinct(names + [x.name.partition(":")[0] if isinstance(x, tf.Variable) else "constant" for x in captured])
    arrays = {name: np.asarray(x.numpy()) for name, x in zip(names[len(specs) :], captured, strict=True)}
    aliases = re.findall(r"parameter_number = (\d+).*?output_index = array<i64(?:: (\d+))?>", text)
    state = {names[int(n)]: arrays.pop(names[int(n)]) for n, _ in sorted(aliases, key=lambda x: int(x[1] or 0))}

    results = concrete.structured_outputs
    paths = tf.__internal__.nest.yield_flat_paths(results)
    result_names = [
        "_".join(map(str, path if path and isinstance(path[0], str) else ("result", *path)))
        for path, result in zip(paths, tf.nest.flatten(results), strict=True)
        if result is not None
    ]
    return Exported("the model", text.encode(), names, distinct([*result_names, *state]), arrays, state)
