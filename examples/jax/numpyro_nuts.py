"""Samples the posterior of the eight schools model (Rubin, 1981) with NumPyro's NUTS.

pip install numpyro scipy
"""

from typing import Any

import jax
import numpy as np
import numpyro
from beside_xla import run_on_both
from numpyro import diagnostics, distributions, infer

EFFECTS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
ERRORS = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])


def model(effects: jax.Array, errors: jax.Array) -> None:
    mean = numpyro.sample("mean", distributions.Normal(0, 5))
    spread = numpyro.sample("spread", distributions.HalfCauchy(5))
    with numpyro.plate("schools", len(effects)):
        offsets = numpyro.sample("offsets", distributions.Normal(0, 1))
        numpyro.sample("effects", distributions.Normal(mean + spread * offsets, errors), obs=effects)


@jax.jit
def sample(effects: jax.Array, errors: jax.Array) -> Any:
    chain = infer.MCMC(infer.NUTS(model), num_warmup=1000, num_samples=20_000, progress_bar=False)
    chain.run(jax.random.key(0), effects, errors)
    return chain.get_samples()


def main() -> None:
    expected, found = run_on_both(sample, EFFECTS, ERRORS)
    for name in ("mean", "spread", "offsets"):
        # The chains part ways at the first rounding difference, so they agree within their Monte Carlo error.
        variance = sum(x.var(0) / diagnostics.effective_sample_size(x[None]) for x in (expected[name], found[name]))
        assert np.all(np.abs(found[name].mean(0) - expected[name].mean(0)) < 5 * np.sqrt(variance)), name
        np.testing.assert_allclose(found[name].std(0), expected[name].std(0), rtol=0.1)
    for name in ("mean", "spread"):
        print(f"{name}: {found[name].mean():.2f} on Ferry, {expected[name].mean():.2f} on XLA:CPU")


if __name__ == "__main__":
    main()
