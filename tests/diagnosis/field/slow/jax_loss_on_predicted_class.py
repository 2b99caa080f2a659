"""A classifier whose loss compares the predicted class with the label.
The loss goes through argmax, so every gradient is zero.
Modelled on google-deepmind/dm-haiku#442.
"""

import jax
import jax.numpy as jnp

KIND = "lost-gradient"
ADVICE = r"softmax|cross.entropy|soft|smooth|relax|straight.through"


def make_args():
    k = jax.random.split(jax.random.key(0), 4)
    params = {
        "linear": {"w": jax.random.normal(k[0], (12, 24)) / 4, "b": jnp.zeros(24)},
        "linear_1": {"w": jax.random.normal(k[1], (24, 2)) / 5, "b": jnp.zeros(2)},
    }
    return params, jax.random.normal(k[2], (40, 12)), jax.random.randint(k[3], (40,), 0, 2)


def apply(params, x):
    h = jax.nn.gelu(x @ params["linear"]["w"] + params["linear"]["b"])
    return h @ params["linear_1"]["w"] + params["linear_1"]["b"]


@jax.jit
def broken(params, x, labels):
    predicted = jnp.argmax(apply(params, x), axis=-1)  # <- here
    return jnp.mean((predicted - labels) ** 2.0)


@jax.jit
def fixed(params, x, labels):
    predicted = jax.nn.softmax(apply(params, x))[:, 1]
    return jnp.mean((predicted - labels) ** 2.0)
