"""Everything that Ferry needs of JAX's private API. No other file uses any.

Importing this file registers the platforms, or raises an ImportError that says that this JAX does not fit.
"""

import functools
import importlib
import os
import re
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from ferry._files import plugin_path

# JAX's name for each platform, and the plugin's option `device`.
PLATFORMS = {"ferry": "cpu", "ferry_cuda": "cuda"}
# Below the CPU's 0, so that Ferry is the default only for those who name it in JAX_PLATFORMS.
_PRIORITY = -100

# JAX has no portable form of these, or a slow one. Its rules for the CPU emit LAPACK calls, which Ferry's compiler
# turns into its own routines.
_LAPACK_PRIMITIVES = [
    "eig",
    "eigh",
    "geqp3",
    "geqrf",
    "hessenberg",
    "lu",
    "schur",
    "svd",
    "tridiagonal",
    "tridiagonal_solve",
]
_CALLBACK_PRIMITIVES = [
    ("callback", "pure_callback"),
    ("callback", "io_callback"),
    ("checkify", "check"),
    ("debugging", "debug_callback"),
    ("debugging", "debug_print"),
]

Rule = Callable[..., Any]


def _unsupported(cause: Exception) -> ImportError:
    return ImportError(
        f"this version of ferry-compiler does not work with jax {jax.__version__}, whose internals have changed "
        f"({cause}); upgrade ferry-compiler, or install a jax from 0.10.2 to 0.12"
    )


try:
    from jax._src import array, compilation_cache, config, core, dispatch, effects, mesh, xla_bridge
    from jax._src.interpreters import ad, batching, mlir
    from jax._src.lax import linalg
    from jax._src.lib import xla_client
    from jax._src.lib.mlir import ir
    from jax._src.lib.mlir.dialects import hlo

    class ChannelEffect(effects.Effect):
        """Keeps sends and recvs in order. Serialized exports hold this class's module and name."""

        def __eq__(self, other: object) -> bool:
            return isinstance(other, ChannelEffect)

        def __hash__(self) -> int:
            return hash(ChannelEffect)

        def __str__(self) -> str:
            return "FerryChannel"

    _EFFECT = ChannelEffect()
    send_p = core.Primitive("ferry_send")
    recv_p = core.Primitive("ferry_recv")
except (ImportError, AttributeError, TypeError) as error:
    raise _unsupported(error) from error


def _cpu_device_count() -> int:
    """As many as the program asks of JAX's own CPU back end, or 0."""
    forced = re.search(r"--xla_force_host_platform_device_count=(\d+)", os.environ.get("XLA_FLAGS", ""))
    return max(int(jax.config.values["jax_num_cpu_devices"]), 0) or (int(forced[1]) if forced else 0)


def _make_client(platform: str) -> Any:
    if not xla_client.pjrt_plugin_loaded(platform):
        xla_client.load_pjrt_plugin_dynamically(platform, str(plugin_path()))
    # A job that merely has Ferry installed must not wait for it in its other processes.
    is_named = platform in (jax.config.values["jax_platforms"] or "").split(",")
    options: dict[str, Any] = {
        "device": PLATFORMS[platform],
        "connect": int(is_named),
        "num_devices": _cpu_device_count(),
    }
    return xla_bridge.make_pjrt_c_api_client(platform, options)


def _cpu_rule(primitive: core.Primitive) -> Rule:
    return (mlir._platform_specific_lowerings["cpu"].get(primitive) or mlir._lowerings[primitive]).rule


class _AsTpu:
    """A module context that claims to be a TPU's: only there does JAX turn a callback into sends and recvs."""

    platforms = ("tpu",)

    def __init__(self, context: mlir.ModuleContext) -> None:
        self._context = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)


def _outside_the_mesh(callback: Rule, *operands: Any) -> Any:
    """A callback runs on the calling thread, and gets arrays of the CPU's, which are on no mesh of that thread's."""
    abstract = config.abstract_mesh_context_manager.swap_local(mesh.empty_abstract_mesh)
    concrete = config.device_context.swap_local(mesh.empty_concrete_mesh)
    try:
        return callback(*operands)
    finally:
        config.abstract_mesh_context_manager.set_local(abstract)
        config.device_context.set_local(concrete)


def _over_send_and_recv(rule: Rule) -> Rule:
    def lower(ctx: Any, *operands: Any, **params: Any) -> Any:
        if len(ctx.module_context.platforms) > 1:
            return rule(ctx, *operands, **params)  # It refuses, in JAX's words.
        if "partitioned" in params:
            params["partitioned"] = False  # It is then called once, with the whole array.
        if "callback" in params:
            params["callback"] = functools.partial(_outside_the_mesh, params["callback"])
        disguised = ctx.replace(module_context=_AsTpu(ctx.module_context))
        results = rule(disguised, *operands, **params)
        if disguised.tokens_out is not None:
            ctx.set_tokens_out(disguised.tokens_out)
        return results

    return lower


def _register_platforms() -> None:
    callbacks = [
        getattr(importlib.import_module(f"jax._src.{home}"), f"{name}_p") for home, name in _CALLBACK_PRIMITIVES
    ]
    # A callback into SciPy. Its module is too slow to import for everyone.
    if sparse := sys.modules.get("jax.experimental.sparse.linalg"):
        callbacks.append(sparse.spsolve_p)
    for platform in PLATFORMS:
        factory = functools.partial(_make_client, platform)
        xla_bridge.register_backend_factory(platform, factory, priority=_PRIORITY, fail_quietly=True)
        mlir._platforms_with_donation.append(platform)
        for name in _LAPACK_PRIMITIVES:
            primitive = getattr(linalg, f"{name}_p")
            mlir.register_lowering(primitive, _cpu_rule(primitive), platform)
        for primitive in callbacks:
            # Each use has channel numbers of its own, so none may be cached.
            mlir.register_lowering(primitive, _over_send_and_recv(_cpu_rule(primitive)), platform, cacheable=False)


def _lower_fma(own_rule: Rule, ctx: Any, *operands: Any) -> Any:
    if ctx.module_context.lowering_parameters.for_export:
        return own_rule(ctx, *operands)
    (result,) = ctx.avals_out
    arrays = mlir.multi_broadcast_in_dim(ctx, operands, ctx.avals_in, result.shape, result.sharding)
    return hlo.CustomCallOp([arrays[0].type], arrays, call_target_name="stablehlo.fma").results


def _avoid_newer_ops() -> None:
    """A JAX may know StableHLO ops that are newer than Ferry's. It does without them when it lowers for an export."""
    contexts: Any = mlir.LoweringRuleContext
    is_forward_compat = contexts.is_forward_compat
    contexts.is_forward_compat = lambda ctx: (
        is_forward_compat(ctx) or not PLATFORMS.keys().isdisjoint(ctx.module_context.platforms)
    )
    if fma_p := getattr(jax.lax, "fma_p", None):  # It has no older form.
        for platform in PLATFORMS:
            mlir.register_lowering(fma_p, functools.partial(_lower_fma, _cpu_rule(fma_p)), platform)


def _join_persistent_cache() -> None:
    """JAX's list of platforms with a cache is local to a function, so Ferry asks it under the CPU's name."""
    is_cache_used = compilation_cache.is_cache_used

    def is_used(backend: Any) -> bool:
        stand_in: Any = types.SimpleNamespace(platform="cpu")
        return is_cache_used(stand_in if backend.platform in PLATFORMS else backend)

    compilation_cache.is_cache_used = is_used


def _join_dlpack() -> None:
    """jaxlib exports only from platforms that it knows, so Ferry's memory is lent through an array of its CPU's."""
    arrays: Any = array.ArrayImpl
    export, locate = arrays.__dlpack__, arrays.__dlpack_device__

    def on_host(x: jax.Array) -> Any:
        if any(device.platform != "ferry" for device in x.devices()):
            return x
        return jax.device_put(np.asarray(x), jax.local_devices(backend="cpu")[0])

    arrays.__dlpack__ = functools.wraps(export)(lambda x, **options: export(on_host(x), **options))
    arrays.__dlpack_device__ = functools.wraps(locate)(lambda x: locate(on_host(x)))


def _emit_transfer(ctx: Any, name: str, make_op: Callable[[Any], Any]) -> Any:
    """`make_op` takes a token and gives an op whose last result is one. Returns the other results."""
    module = ctx.module_context
    if not module.lowering_parameters.for_export and module.platforms[0] not in PLATFORMS:
        raise NotImplementedError(
            f"the channel {name!r} needs Ferry, but this function is compiled for {module.platforms[0]}; "
            "set JAX_PLATFORMS=ferry,cpu"
        )
    op = make_op(ctx.tokens_in.get(_EFFECT))
    op.attributes["mhlo.frontend_attributes"] = mlir.ir_attribute({"_xla_host_transfer_rendezvous": name})
    *values, token = op.results
    ctx.set_tokens_out(ctx.tokens_in.update_tokens(mlir.TokenSet({_EFFECT: token})))
    return values


def _lower_send(ctx: Any, *values: Any, name: str, number: int) -> Any:
    handle = hlo.ChannelHandle.get(number, mlir.SEND_TO_HOST_TYPE)
    return _emit_transfer(ctx, name, lambda token: hlo.SendOp(values, token, handle, is_host_transfer=True))


def _lower_recv(ctx: Any, *, name: str, number: int, arrays: Any) -> Any:
    handle = hlo.ChannelHandle.get(number, mlir.RECV_FROM_HOST_TYPE)
    results = [ir.RankedTensorType.get(x.shape, mlir.dtype_to_ir_type(x.dtype)) for x in arrays]
    return _emit_transfer(
        ctx, name, lambda token: hlo.RecvOp([*results, token.type], token, handle, is_host_transfer=True)
    )


def _send_batch(values: Sequence[Any], axes: Sequence[int | None], **params: Any) -> Any:
    size = next(x.shape[axis] for x, axis in zip(values, axes, strict=True) if axis is not None)
    return send_p.bind(
        *(batching.bdim_at_front(x, axis, size) for x, axis in zip(values, axes, strict=True)), **params
    ), ()


def _define_channels() -> None:
    for kind in (
        effects.lowerable_effects,
        effects.ordered_effects,
        effects.shardable_ordered_effects,
        effects.control_flow_allowed_effects,
        effects.custom_derivatives_allowed_effects,
    ):
        kind.add_type(ChannelEffect)
    for primitive in (send_p, recv_p):
        primitive.multiple_results = True
        primitive.def_impl(functools.partial(dispatch.apply_primitive, primitive))
    send_p.def_effectful_abstract_eval(lambda *values, **params: ([], {_EFFECT}))
    recv_p.def_effectful_abstract_eval(lambda *, arrays, **params: (list(arrays), {_EFFECT}))
    mlir.register_lowering(send_p, _lower_send)
    mlir.register_lowering(recv_p, _lower_recv)
    ad.primitive_jvps[send_p] = lambda primals, tangents, **params: (send_p.bind(*primals, **params), [])
    batching.primitive_batchers[send_p] = _send_batch


try:
    _register_platforms()
    _avoid_newer_ops()
    _join_persistent_cache()
    _join_dlpack()
    _define_channels()
except (ImportError, AttributeError, KeyError, TypeError) as error:
    raise _unsupported(error) from error
