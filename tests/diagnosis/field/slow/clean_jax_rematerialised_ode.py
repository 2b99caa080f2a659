"""Fit a predator-prey model with Runge-Kutta steps, each recomputed in backward."""

import jax
import jax.numpy as jnp
from jax import lax

KIND = None
broken = None


def make_args():
    t = jnp.linspace(0.05, 7.5, 150)
    seen = jnp.stack([1.2 + 0.5 * jnp.sin(t), 1.0 - 0.4 * jnp.cos(t)], axis=1)
    return jnp.log(jnp.array([1.1, 0.9, 0.8, 1.0])), seen


@jax.jit
def fixed(log_rates, seen):
    a, b, c, d = jnp.exp(log_rates)

    def field(y):
        return jnp.array([y[0] * (a - b * y[1]), y[1] * (c * y[0] - d)])

    @jax.checkpoint
    def step(y, _):
        k1 = field(y)
        k2 = field(y + 0.025 * k1)
        k3 = field(y + 0.025 * k2)
        k4 = field(y + 0.05 * k3)
        y = y + 0.05 / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        return y, y

    return jnp.mean((lax.scan(step, seen[0], length=150)[1] - seen) ** 2)
