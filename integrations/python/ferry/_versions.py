"""Which releases of JAX Ferry serves, and what it says to the others. pyproject.toml names the same."""

import contextlib
from collections.abc import Generator

import jax

OLDEST, NEWEST = (0, 10, 2), (0, 12, 2)


def _advice() -> str:
    oldest, newest = (".".join(map(str, version)) for version in (OLDEST, NEWEST))
    return f"install a jax from {oldest} to {newest}, or upgrade ferry-compiler"


@contextlib.contextmanager
def relying_on_jax() -> Generator[None]:
    """For code that needs nothing but JAX. Raises an ImportError if that is too old, or has changed."""
    refusal = f"this version of ferry-compiler does not work with jax {jax.__version__}"
    if jax.__version_info__ < OLDEST:
        raise ImportError(f"{refusal}; {_advice()}")
    try:
        yield
    except (ImportError, AttributeError, KeyError, TypeError) as error:
        raise ImportError(f"{refusal}, whose internals have changed ({error!r}); {_advice()}") from error


@contextlib.contextmanager
def inside_jax() -> Generator[None]:
    """For code that JAX calls, where a failure may as well be the user's."""
    try:
        yield
    except Exception as error:
        if jax.__version_info__ > NEWEST:
            error.add_note(f"Ferry has not been tested with jax {jax.__version__}. If that is the cause, {_advice()}.")
        raise
