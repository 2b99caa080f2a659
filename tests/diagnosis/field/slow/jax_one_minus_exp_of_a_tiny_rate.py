"""The likelihood of rare failures, with the chance of one written as 1 - exp(-hazard).
The hazards are near 1e-7, so the subtraction leaves a digit or less.
Modelled on pytorch/pytorch#4007.
"""

import jax
import jax.numpy as jnp

KIND = "rounding-error"
ADVICE = r"expm1|log1mexp|float64|x64|double"


def make_args():
    x = jax.random.normal(jax.random.key(0), (12, 3))
    return {"w": jnp.array([0.2, -0.1, 0.15]), "b": jnp.array(-16.2)}, x, jnp.arange(12) % 3 == 0


def broken(params, x, failed):
    hazard = jnp.exp(x @ params["w"] + params["b"])
    chance = 1 - jnp.exp(-hazard)  # <- here
    return -jnp.sum(jnp.where(failed, jnp.log(chance), -hazard))


def fixed(params, x, failed):
    hazard = jnp.exp(x @ params["w"] + params["b"])
    chance = -jnp.expm1(-hazard)
    return -jnp.sum(jnp.where(failed, jnp.log(chance), -hazard))
