"""Everything that Ferry needs of JAX's private API. No other file uses any.

Importing this file registers the platforms and their lowering rules, or raises an ImportError that says that this JAX
does not fit. Nothing is loaded, and none of JAX's functions is replaced, until a program selects a platform.
"""

import functools
import importlib
import os
import re
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from ferry._files import plugin_path
from ferry._interrupts import share_interrupts
from ferry._versions import inside_jax, relying_on_jax

with relying_on_jax():
    from jax._src import array, compilation_cache, dispatch, distributed, effects, xla_bridge
    from jax._src.interpreters import mlir
    from jax._src.lax import linalg
    from jax._src.lib import xla_client
    from jax._src.mesh import empty_abstract_mesh, empty_concrete_mesh
    from jax._src.sharding_impls import _internal_use_concrete_mesh
    from jax.extend.backend import register_backend_factory
    from jax.extend.core import Effect, Primitive
    from jax.extend.mlir import ir
    from jax.extend.mlir.dialects import stablehlo
    from jax.interpreters import ad, batching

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


class ChannelEffect(Effect):
    """Keeps sends and recvs in order. Serialized exports hold this class's module and name."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ChannelEffect)

    def __hash__(self) -> int:
        return hash(ChannelEffect)

    def __str__(self) -> str:
        return "FerryChannel"


_EFFECT = ChannelEffect()
send_p = Primitive("ferry_send")
recv_p = Primitive("ferry_recv")


class _Disguised:
    """An object with some attributes changed."""

    def __init__(self, original: object, **changed: object) -> None:
        self.__dict__.update(changed, _original=original)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)


def _cpu_device_count() -> int:
    """As many as the program asks of JAX's own CPU back end, or 0."""
    forced = re.search(r"--xla_force_host_platform_device_count=(\d+)", os.environ.get("XLA_FLAGS", ""))
    return max(int(jax.config.values["jax_num_cpu_devices"]), 0) or (int(forced[1]) if forced else 0)


def _make_client(platform: str, *, joins_job: bool) -> Any:
    library = str(plugin_path())
    with relying_on_jax():
        _join_jax()
        if not xla_client.pjrt_plugin_loaded(platform):
            xla_client.load_pjrt_plugin_dynamically(platform, library)
        share_interrupts()
        options: dict[str, Any] = {
            "device": PLATFORMS[platform],
            "num_devices": _cpu_device_count(),
            "connect": int(joins_job),
            "coordinator": distributed.global_state.coordinator_address or "",
        }
        return xla_bridge.make_pjrt_c_api_client(platform, options)


class _Backends(dict[str, Any]):
    """JAX's table of running back ends. It starts one of Ferry's when that is first asked for by name."""

    _lock = threading.Lock()

    def get(self, platform: str, default: Any = None) -> Any:
        if platform in PLATFORMS:
            with self._lock:
                if platform not in self:
                    try:
                        # The other processes of a job may never ask, so this one does not wait for them.
                        self[platform] = _make_client(platform, joins_job=False)
                    except Exception as error:
                        raise RuntimeError(f"Backend '{platform}' failed to initialize: {error}") from error
        return super().get(platform, default)


def _start_if_named(platform: str) -> Any:
    """Without JAX_PLATFORMS, JAX starts every platform that it knows, and has no way to start one later."""
    if jax.config.values["jax_platforms"]:
        return _make_client(platform, joins_job=True)
    with relying_on_jax():
        xla_bridge._backends = _Backends(xla_bridge._backends)
    raise RuntimeError("it is not named in JAX_PLATFORMS")


def _cpu_rule(primitive: Primitive) -> Rule:
    return (mlir._platform_specific_lowerings["cpu"].get(primitive) or mlir._lowerings[primitive]).rule


def _register_platforms() -> None:
    """All that is needed to export for them."""
    for platform in PLATFORMS:
        factory = functools.partial(_start_if_named, platform)
        register_backend_factory(platform, factory, priority=_PRIORITY, fail_quietly=True)
        mlir._platforms_with_donation.append(platform)
        # For other platforms JAX writes lgamma out, in several times the ops that Ferry needs.
        for primitive in [jax.lax.lgamma_p, *(getattr(linalg, f"{name}_p") for name in _LAPACK_PRIMITIVES)]:
            mlir.register_lowering(primitive, _cpu_rule(primitive), platform)


def _outside_the_mesh(callback: Rule, *operands: Any) -> Any:
    """A callback runs on the calling thread, and gets arrays of the CPU's, which are on no mesh of that thread's."""
    with (
        inside_jax(),
        _internal_use_concrete_mesh(empty_concrete_mesh),
        jax.sharding.use_abstract_mesh(empty_abstract_mesh),
    ):
        return callback(*operands)


@inside_jax()
def _lower_over_send_and_recv(rule: Rule, ctx: Any, *operands: Any, **params: Any) -> Any:
    """Only for a TPU does JAX turn a callback into sends and recvs."""
    if len(ctx.module_context.platforms) > 1:
        return rule(ctx, *operands, **params)  # It refuses, in JAX's words.
    if "partitioned" in params:
        params["partitioned"] = False  # It is then called once, with the whole array.
    if "callback" in params:
        params["callback"] = functools.partial(_outside_the_mesh, params["callback"])
    disguised = ctx.replace(module_context=_Disguised(ctx.module_context, platforms=("tpu",)))
    results = rule(disguised, *operands, **params)
    if disguised.tokens_out is not None:
        ctx.set_tokens_out(disguised.tokens_out)
    return results


def _join_callbacks() -> None:
    callbacks = [
        getattr(importlib.import_module(f"jax._src.{home}"), f"{name}_p") for home, name in _CALLBACK_PRIMITIVES
    ]
    # A callback into SciPy. Its module is too slow to import for everyone.
    if sparse := sys.modules.get("jax.experimental.sparse.linalg"):
        callbacks.append(sparse.spsolve_p)
    for platform in PLATFORMS:
        for primitive in callbacks:
            rule = functools.partial(_lower_over_send_and_recv, _cpu_rule(primitive))
            # Each use has channel numbers of its own, so none may be cached.
            mlir.register_lowering(primitive, rule, platform, cacheable=False)


def _join_persistent_cache() -> None:
    """JAX has a fixed list of the platforms with a cache, so Ferry asks under the CPU's name."""
    is_cache_used = compilation_cache.is_cache_used

    @inside_jax()
    def is_used(backend: Any) -> bool:
        as_cpu: Any = _Disguised(backend, platform="cpu")
        return is_cache_used(as_cpu if backend.platform in PLATFORMS else backend)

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


@functools.cache
def _join_jax() -> None:
    _join_callbacks()
    _join_persistent_cache()
    _join_dlpack()


@inside_jax()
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
    handle = stablehlo.ChannelHandle.get(number, mlir.SEND_TO_HOST_TYPE)
    return _emit_transfer(ctx, name, lambda token: stablehlo.SendOp(values, token, handle, is_host_transfer=True))


def _lower_recv(ctx: Any, *, name: str, number: int, arrays: Any) -> Any:
    handle = stablehlo.ChannelHandle.get(number, mlir.RECV_FROM_HOST_TYPE)
    results = [ir.RankedTensorType.get(x.shape, mlir.dtype_to_ir_type(x.dtype)) for x in arrays]
    return _emit_transfer(
        ctx, name, lambda token: stablehlo.RecvOp([*results, token.type], token, handle, is_host_transfer=True)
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


with relying_on_jax():
    _register_platforms()
    _define_channels()
