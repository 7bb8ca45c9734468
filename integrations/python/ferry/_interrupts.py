"""Tells the plugin whether Ctrl-C may cancel a run (integrations/pjrt/interrupts.h)."""

import atexit
import ctypes
import functools
import signal

from ferry._files import plugin_path

# A handler of the program's own may only set a flag, and then go on to use the results.
_raises_keyboard_interrupt = ctypes.CFUNCTYPE(ctypes.c_bool)(
    lambda: signal.getsignal(signal.SIGINT) is signal.default_int_handler
)


@functools.cache
def share_interrupts() -> None:
    set_policy = ctypes.CDLL(str(plugin_path())).FerrySetInterruptPolicy
    set_policy.argtypes, set_policy.restype = [ctypes.c_void_p], None
    set_policy(_raises_keyboard_interrupt)
    atexit.register(set_policy, None)
