"""JAX finds this module by its folder, and calls `initialize` before it starts its back ends."""

from jax.extend.backend import register_backend_factory


def initialize() -> None:
    try:
        import ferry  # noqa: F401 (importing it registers the platforms)
    except ImportError as error:
        message = str(error)

        # Only those who ask for Ferry hear about it.
        def refuse() -> None:
            raise RuntimeError(message)

        for platform in ("ferry", "ferry_cuda"):
            register_backend_factory(platform, refuse, priority=-100, fail_quietly=True)
