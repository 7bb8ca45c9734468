"""Starts Ferry's back ends. One that JAX_PLATFORMS names before XLA's for the same device takes its name and place."""

import functools
import os
import re
import threading
from typing import Any

import jax
from jax._src import distributed, xla_bridge
from jax._src.interpreters import mlir, pxla
from jax._src.lib import _jax, _profiler, xla_client
from jax.extend.backend import register_backend_factory

from ferry._files import plugin_path
from ferry._interrupts import share_interrupts
from ferry._jax import handlers, own_names, rules
from ferry._serving import is_ferry
from ferry._versions import inside_jax, relying_on_jax

# Below the CPU's 0, so that Ferry is the default only for those who name it in JAX_PLATFORMS.
_PRIORITY = -100


def _cpu_device_count() -> int:
    """As many as the program asks of JAX's own CPU back end, or 0."""
    forced = re.search(r"--xla_force_host_platform_device_count=(\d+)", os.environ.get("XLA_FLAGS", ""))
    return max(int(jax.config.values["jax_num_cpu_devices"]), 0) or (int(forced[1]) if forced else 0)


def _count_costs_before_compiling() -> None:
    """JAX does that only with a client of XLA's. It reads the program, and neither compiles nor runs it."""
    computations: Any = pxla.MeshComputation
    cost_analysis, xla = computations.cost_analysis, functools.cache(_jax.get_tfrt_cpu_client)

    @functools.wraps(cost_analysis)
    @inside_jax()
    def count(computation: Any) -> Any:
        if not is_ferry(computation.compile_args["backend"]):
            return cost_analysis(computation)
        return _jax.hlo_module_cost_analysis(xla(), computation.hlo().as_hlo_module())

    computations.cost_analysis = count


def _copy_from_dlpack_in_python() -> None:
    """jaxlib's own copy is one that it cannot ask of a plugin."""
    extension: Any = _jax
    to_buffer = extension.dlpack_managed_tensor_to_buffer

    def convert(capsule: Any, device: Any, stream: Any, copy: bool | None, *more: Any) -> Any:
        if not (copy and is_ferry(device.client)):
            return to_buffer(capsule, device, stream, copy, *more)
        return jax.numpy.array(to_buffer(capsule, device, stream, None, *more), copy=True).block_until_ready()

    extension.dlpack_managed_tensor_to_buffer = convert


@functools.cache
def _load_plugin() -> None:
    _profiler.register_plugin_profiler(xla_client.load_pjrt_plugin_dynamically("ferry", str(plugin_path())))
    share_interrupts()
    _count_costs_before_compiling()
    _copy_from_dlpack_in_python()


def _make_client(platform: str, name: str, *, joins_job: bool) -> Any:
    """`name` is what the client calls itself."""
    device = rules.DEVICES[platform]
    plugin_path()  # Its absence is not JAX's fault
    with relying_on_jax():
        _load_plugin()
        handlers.share(device)
        if name == platform:
            own_names.join_jax()
        else:
            handlers.serve_python_callbacks()
            rules.use_under_xlas_name(platform)
        options: dict[str, Any] = {
            "device": device,
            "platform_name": name,
            "num_devices": _cpu_device_count(),
            "connect": int(joins_job),
            "coordinator": distributed.global_state.coordinator_address or "",
        }
        # jax.distributed.initialize sets this from its local_device_ids.
        if device == "cuda" and (visible := jax.config.values["jax_cuda_visible_devices"]) != "all":
            options["visible_devices"] = [int(number) for number in visible.split(",")]
        return xla_bridge.make_pjrt_c_api_client("ferry", options)


class _Backends(dict[str, Any]):
    """JAX's table of running back ends. It starts one of Ferry's when that is first asked for by name."""

    _lock = threading.Lock()

    def get(self, platform: str, default: Any = None) -> Any:
        if platform in rules.DEVICES:
            with self._lock:
                if platform not in self:
                    try:
                        # The other processes of a job may never ask, so this one does not wait for them.
                        self[platform] = _make_client(platform, platform, joins_job=False)
                    except Exception as error:
                        raise RuntimeError(f"Backend '{platform}' failed to initialize: {error}") from error
        return super().get(platform, default)


@functools.cache
def _keep_xla_from_starting(device: str) -> None:
    """While Ferry has its name. JAX starts the platforms of JAX_PLATFORMS in turn."""
    if registration := xla_bridge._backend_factories.get(device):
        start_xla = registration.factory
        registration.factory = lambda: xla_bridge._backends.get(device) or start_xla()
    else:
        factory = functools.partial(_running, device)
        xla_bridge._backend_factories[device] = xla_bridge.BackendRegistration(factory, _PRIORITY, fail_quietly=True)


def _running(device: str) -> Any:
    return xla_bridge._backends.get(device)


def _start_if_named(platform: str) -> Any:
    if not jax.config.values["jax_platforms"]:
        # JAX then starts every platform that it knows, and has no way to start one later.
        with relying_on_jax():
            xla_bridge._backends = _Backends(xla_bridge._backends)
        raise RuntimeError("it is not named in JAX_PLATFORMS")
    device = rules.DEVICES[platform]
    if _running(device):
        return _make_client(platform, platform, joins_job=True)
    client = _make_client(platform, device, joins_job=True)
    with relying_on_jax():
        _keep_xla_from_starting(device)
        xla_bridge._backends[device] = client
    return client


def register() -> None:
    """All that is needed to export for the platforms, under their own names."""
    for platform in rules.DEVICES:
        factory = functools.partial(_start_if_named, platform)
        register_backend_factory(platform, factory, priority=_PRIORITY, fail_quietly=True)
        mlir._platforms_with_donation.append(platform)
        rules.use_under_own_name(platform)
