"""Which of JAX's lowering rules suit Ferry."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

from jax import lax
from jax._src.export import _export
from jax._src.interpreters import mlir
from jax._src.lax.lax import ragged_dot_general_p
from jax.extend.core import Primitive, jaxpr_as_fun

from ferry._serving import is_ferry

Rule = Callable[..., Any]

# Ferry's own name for each platform, and XLA's, which is also the plugin's option `device`.
DEVICES = {"ferry": "cpu", "ferry_cuda": "cuda"}

# JAX has no portable form of these, or a slow one. Its rules for the CPU emit calls, mostly of LAPACK, which Ferry's
# compiler turns into its own routines.
_AS_ON_A_CPU = "digamma eig eigh geqp3 geqrf hessenberg lgamma lu schur svd tridiagonal tridiagonal_solve".split()
# The rules for a platform work around XLA's faults there, or call a vendor's library. Ferry does better without.
_PORTABLE = """
    cholesky_update conv_general_dilated cumsum dot_general dot_general_ext erfc fft
    householder_product lu_pivots_to_permutation ormqr random_gamma random_gamma_grad scatter-add
    scatter-sub select_and_gather_add select_and_scatter_add symmetric_product threefry2x32 triangular_solve
""".split()


def cpu_rule(primitive: Primitive) -> Rule:
    return (mlir._platform_specific_lowerings["cpu"].get(primitive) or mlir._lowerings[primitive]).rule


def _as_on_a_cpu() -> list[Primitive]:
    return [primitive for primitive in mlir._platform_specific_lowerings["cpu"] if primitive.name in _AS_ON_A_CPU]


def _lower_ragged_dot(ctx: Any, *operands: Any, **params: Any) -> Any:
    """As one op, which JAX emits only for accelerators, where Ferry can then skip the rows of other groups."""
    lhs, rhs, sizes = ctx.avals_in
    is_plain = (
        lhs.dtype == rhs.dtype
        and sizes.ndim == 1
        and not any(params["ragged_dot_dimension_numbers"].dot_dimension_numbers[1])
        and all(isinstance(size, int) for each in ctx.avals_in for size in each.shape)
        and not isinstance(params["precision"], lax.DotAlgorithm | lax.DotAlgorithmPreset)
        and getattr(ctx.module_context.axis_context, "num_devices", 1) == 1
    )
    rules = mlir._platform_specific_lowerings["tpu"] if is_plain else mlir._lowerings
    return rules[ragged_dot_general_p].rule(ctx, *operands, **params)


def use_under_own_name(platform: str) -> None:
    if DEVICES[platform] == "cpu":
        mlir.register_lowering(ragged_dot_general_p, _lower_ragged_dot, platform)
    for primitive in _as_on_a_cpu():
        mlir.register_lowering(primitive, cpu_rule(primitive), platform)


def _prefer(name: str, primitive: Primitive, preferred: Any) -> None:
    """Uses that entry of JAX's tables for what Ferry compiles under the name. An export is for whoever may load it."""
    table = mlir._platform_specific_lowerings[name]
    usual = table.get(primitive) or mlir._lowerings.get(primitive) or preferred

    def choose(ctx: Any, *operands: Any, **params: Any) -> Any:
        module = ctx.module_context
        is_ours = module.backend and is_ferry(module.backend) and not module.lowering_parameters.for_export
        return (preferred if is_ours else usual).rule(ctx, *operands, **params)

    table[primitive] = dataclasses.replace(preferred, rule=choose)


def partition_as_usual(name: str) -> None:
    """Only XLA can call back to a `custom_partitioning`, so Ferry shards the function itself."""
    from jax._src.custom_partitioning import custom_partitioning_p

    def lower_whole(ctx: Any, *operands: Any, call: Any, **_: Any) -> Any:
        return mlir.lower_fun(jaxpr_as_fun(call), multiple_results=True)(ctx, *operands)

    _prefer(name, custom_partitioning_p, dataclasses.replace(mlir._lowerings[custom_partitioning_p], rule=lower_whole))


def _call_exports_for_own_name(platform: str) -> None:
    entry, name = mlir._lowerings[_export.call_exported_p], DEVICES[platform]

    def lower(ctx: Any, *operands: Any, exported: Any) -> Any:
        if platform in exported.platforms and tuple(ctx.module_context.platforms) == (name,):
            # Of an export for both names, Ferry's own branch.
            swapped = {platform: name, name: platform}
            exported = dataclasses.replace(exported, platforms=tuple(swapped.get(x, x) for x in exported.platforms))
        return entry.rule(ctx, *operands, exported=exported)

    mlir._lowerings[_export.call_exported_p] = dataclasses.replace(entry, rule=lower)


@functools.cache
def use_under_xlas_name(platform: str) -> None:
    name = DEVICES[platform]
    for primitive in list(mlir._platform_specific_lowerings[name]):
        if primitive.name in _PORTABLE and primitive in mlir._lowerings:
            _prefer(name, primitive, mlir._lowerings[primitive])
    for primitive in _as_on_a_cpu() if name != "cpu" else []:
        _prefer(name, primitive, mlir._platform_specific_lowerings["cpu"][primitive])
    portable = mlir._lowerings[ragged_dot_general_p]
    _prefer(
        name, ragged_dot_general_p, dataclasses.replace(portable, rule=_lower_ragged_dot) if name == "cpu" else portable
    )
    partition_as_usual(name)
    _call_exports_for_own_name(platform)
