"""Memory that Ferry keeps for reuse does not make an allocation fail."""

import pytest

SCRIPT = """
import resource, numpy as np, jax.numpy as jnp

def allocate(mib):
    jnp.ones(mib << 18, jnp.float32).block_until_ready()

def leave_room(mib):
    used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + (mib << 20), resource.RLIM_INFINITY))

allocate(1), allocate(2)
{steps}
print("allocated")
"""


@pytest.mark.parametrize(
    "steps",
    ["allocate(500); leave_room(400); allocate(600)", "leave_room(900); allocate(500); np.empty(600 << 20, np.uint8)"],
    ids=["of Ferry", "of NumPy"],
)
def test_freed_memory_serves_a_larger_allocation(python, steps):
    assert python(SCRIPT.format(steps=steps), JAX_PLATFORMS="ferry", FERRY_NUM_THREADS="2").stdout == "allocated\n"
