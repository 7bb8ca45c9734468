"""The primitives behind `ferry.send` and `ferry.recv`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from jax._src import dispatch, effects
from jax._src.interpreters import mlir
from jax.extend.core import Effect, Primitive
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import ad, batching

from ferry._serving import is_ferry
from ferry._versions import inside_jax


class ChannelEffect(Effect):
    """Keeps sends and recvs in order. Serialized exports hold this class's module and name."""

    __module__ = "ferry._jax"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ChannelEffect)

    def __hash__(self) -> int:
        return hash(ChannelEffect)

    def __str__(self) -> str:
        return "FerryChannel"


_EFFECT = ChannelEffect()
send_p = Primitive("ferry_send")
recv_p = Primitive("ferry_recv")


@inside_jax()
def _emit_transfer(ctx: Any, name: str, make_op: Callable[[Any], Any]) -> Any:
    """`make_op` takes a token and gives an op whose last result is one. Returns the other results."""
    module = ctx.module_context
    is_for_ferry = module.lowering_parameters.for_export or "ferry" in module.platforms
    if not is_for_ferry and not is_ferry(module.get_backend()):
        raise NotImplementedError(
            f"the channel {name!r} needs Ferry, but this function is compiled by XLA for {module.platforms[0]}; "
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


def register() -> None:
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
