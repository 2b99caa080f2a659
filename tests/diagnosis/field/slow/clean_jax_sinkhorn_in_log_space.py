"""An entropic transport cost between samples on a line. The n x n cost matrix is wanted."""

import jax
import jax.numpy as jnp
from jax import lax

KIND = None
broken = None


def make_args():
    k1, k2 = jax.random.split(jax.random.key(0))
    return jax.random.normal(k1, (24,)), 1 + 0.5 * jax.random.normal(k2, (24,))


@jax.jit
def fixed(x, y):
    cost = (x[:, None] - y[None, :]) ** 2

    def step(_, duals):
        f = -0.5 * jax.nn.logsumexp((duals[1][None, :] - cost) / 0.5, axis=1, b=1 / 24)
        g = -0.5 * jax.nn.logsumexp((f[:, None] - cost) / 0.5, axis=0, b=1 / 24)
        return f, g

    f, g = lax.fori_loop(0, 40, step, (jnp.zeros_like(x), jnp.zeros_like(y)))
    return f.mean() + g.mean()
