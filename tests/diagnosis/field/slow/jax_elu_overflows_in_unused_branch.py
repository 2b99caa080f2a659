"""A hand-written ELU, in a network fed pixel values from 0 to 255.
The exponential overflows where it is not selected, and zero times infinity is NaN.
Modelled on jax-ml/jax#572.
"""

import jax
import jax.numpy as jnp

KIND = "nonfinite-gradient"
ADVICE = (
    r"(double|inner|second|safe).{0,20}where|where.{0,80}(input|argument|before|safe)"
    r"|safe (value|input)|minimum|clip|clamp|nn\.elu"
)


def make_args():
    k = jax.random.split(jax.random.key(0), 4)
    params = {
        "w1": jax.random.normal(k[0], (16, 12)) / 4,
        "w2": jax.random.normal(k[1], (12,)) / 99,
    }
    return params, 255 * jax.random.uniform(k[2], (20, 16)), jax.random.normal(k[3], (20,))


def elu(x):
    return jnp.where(x > 0, x, jnp.exp(x) - 1)  # <- here


def broken(params, pixels, y):
    return jnp.mean((elu(pixels @ params["w1"]) @ params["w2"] - y) ** 2)


def fixed(params, pixels, y):
    return jnp.mean((jax.nn.elu(pixels @ params["w1"]) @ params["w2"] - y) ** 2)
