"""A float32 model with a warm-up factor computed from an integer step counter, under x64.
The integer quotient is float64, and so is everything after it.
Modelled on google/flax#924.
"""

import jax
import jax.numpy as jnp

KIND = "dtype-promotion"
ADVICE = r"astype|cast|dtype ?=|float32\(|convert"
X64 = True


def make_args():
    k = jax.random.split(jax.random.key(0), 4)
    params = [jax.random.normal(key, (128, 128), jnp.float32) / 12 for key in k[:3]]
    return params, jax.random.normal(k[3], (256, 128), jnp.float32), jnp.arange(1000)[400]


def broken(params, x, step):
    warmup = jnp.minimum(step / 1000, 1.0)  # <- here
    h = x
    for w in params:
        h = h + warmup * jnp.tanh(h @ w)  # <- here
    return jnp.mean((h - x[::-1]) ** 2)


def fixed(params, x, step):
    warmup = jnp.minimum(step.astype(x.dtype) / 1000, 1.0)
    h = x
    for w in params:
        h = h + warmup * jnp.tanh(h @ w)
    return jnp.mean((h - x[::-1]) ** 2)
