"""The forward sweep of the Thomas algorithm for many systems, ported line by line from NumPy.
Each step reads a column of the whole array, and backward pads each one to full size.
Modelled on jax-ml/jax#2491.
"""

import jax
import jax.numpy as jnp
from jax import lax

KIND = "indexed-loop"
ADVICE = r"scan|unstack|split"


def make_args():
    k1, k2 = jax.random.split(jax.random.key(0))
    return 3.0 + jax.random.uniform(k1, (4096, 48)), jax.random.normal(k2, (4096, 48))


def broken(diagonal, rhs):
    pivot, value = diagonal[:, 0], rhs[:, 0]
    total = jnp.mean((value / pivot) ** 2)
    for i in range(1, diagonal.shape[1]):
        value = rhs[:, i] + value / pivot
        pivot = diagonal[:, i] - 1 / pivot  # <- here
        total += jnp.mean((value / pivot) ** 2)
    return total


@jax.jit
def fixed(diagonal, rhs):
    def step(carry, column):
        pivot, value = column[0] - 1 / carry[0], column[1] + carry[1] / carry[0]
        return (pivot, value), jnp.mean((value / pivot) ** 2)

    first = diagonal[:, 0], rhs[:, 0]
    _, terms = lax.scan(step, first, (diagonal.T[1:], rhs.T[1:]))
    return jnp.mean((first[1] / first[0]) ** 2) + terms.sum()
