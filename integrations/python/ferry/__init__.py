"""Ferry as a back end of JAX, and as a compiler of models from JAX, PyTorch and TensorFlow.

A JAX program needs no change, and no import of this package, to run with `JAX_PLATFORMS=ferry,cpu`. The package adds
what JAX has no words for: channels between a running program and its host, and compilation to C libraries. Only `load`
works where JAX is not installed.
"""

import importlib.util

from ferry._compile import CompileError, compile
from ferry._files import plugin_path
from ferry._load import Model, RunError, load
from ferry._strings import Strings

if importlib.util.find_spec("jax"):
    from ferry._channels import channels, recv, send
    from ferry._serving import serves

__all__ = [
    "CompileError",
    "Model",
    "RunError",
    "Strings",
    "channels",
    "compile",
    "load",
    "plugin_path",
    "recv",
    "send",
    "serves",
]
