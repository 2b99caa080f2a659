"""Fit the size in a Lennard-Jones energy over all pairs, masking self-pairs at the end.
The energy is right, but the division by the zero distances makes the gradient NaN.
Modelled on jax-md/jax-md#258.
"""

import jax
import jax.numpy as jnp
import numpy as np

KIND = "nonfinite-gradient"
ADVICE = (
    r"(double|inner|second|safe).{0,20}where|where.{0,80}(input|argument|before|safe)"
    r"|safe (value|input|denominator)|\beps|mask.{0,40}before"
)


def make_args():
    grid = np.stack(np.meshgrid(*[np.arange(2)] * 3), -1).reshape(-1, 3)
    positions = 1.3 * grid + 0.05 * np.random.default_rng(0).normal(size=(8, 3))
    return {"sigma": jnp.array(1.0), "epsilon": jnp.array(0.7)}, jnp.asarray(positions, jnp.float32)


def distances(positions):
    metric = jax.vmap(jax.vmap(lambda a, b: jnp.linalg.norm(a - b), (0, None)), (None, 0))
    return metric(positions, positions)


def broken(params, positions):
    dr = distances(positions)
    idr6 = (params["sigma"] / dr) ** 6  # <- here
    pair = 4 * params["epsilon"] * idr6 * (idr6 - 1)  # <- here
    return (0.5 * jnp.sum(jnp.where(dr > 0, pair, 0.0)) + 5.0) ** 2


def fixed(params, positions):
    dr = distances(positions)
    idr6 = (params["sigma"] / jnp.where(dr > 0, dr, 1.0)) ** 6
    pair = 4 * params["epsilon"] * idr6 * (idr6 - 1)
    return (0.5 * jnp.sum(jnp.where(dr > 0, pair, 0.0)) + 5.0) ** 2
