"""The programs that Ferry is measured on: what people run under jax.jit."""

from . import dense, fusion, irregular, loops, scientific, typed
from .registry import WORKLOADS, Workload

__all__ = ["WORKLOADS", "Workload", "dense", "fusion", "irregular", "loops", "scientific", "typed"]
