"""A penalty summed over the rows of a large array in a generator expression.
Every row's cotangent is padded to the whole array before they are added.
Modelled on jax-ml/jax#15736.
"""

import jax
import jax.numpy as jnp

KIND = "indexed-loop"
ADVICE = r"vmap|vectori[sz]|scan|whole.array|unstack"


def make_args():
    return (jax.random.normal(jax.random.key(0), (48, 6144)),)


def penalty(row):
    return jnp.mean(row**2 - row**3)


def broken(x):
    return sum(penalty(x[i]) for i in range(len(x)))  # <- here


def fixed(x):
    return jax.vmap(penalty)(x).sum()
