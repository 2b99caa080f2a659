"""Matrix factorisation whose score ends in a sigmoid, under a loss that expects logits.
The loss cannot go below about one half, and does not converge.
Modelled on yudi-mars/daisyRec#15.
"""

import jax
import jax.numpy as jnp

KIND = "double-softmax"
ADVICE = (
    r"(remove|drop|delete|without).{0,40}sigmoid|(pass|give|feed|use|return).{0,40}(logits"
    r"|raw)"
)


def make_args():
    k = jax.random.split(jax.random.key(0), 5)
    params = {
        "user": 0.6 * jax.random.normal(k[0], (20, 8)),
        "item": 0.6 * jax.random.normal(k[1], (30, 8)),
    }
    users, items = jax.random.randint(k[2], (96,), 0, 20), jax.random.randint(k[3], (96,), 0, 30)
    return params, users, items, jax.random.bernoulli(k[4], 0.3, (96,)).astype(jnp.float32)


def bce_with_logits(z, y):
    return -jnp.mean(y * jax.nn.log_sigmoid(z) + (1 - y) * jax.nn.log_sigmoid(-z))  # <- here


@jax.jit
def broken(params, users, items, liked):
    score = jax.nn.sigmoid(jnp.sum(params["user"][users] * params["item"][items], -1))  # <- here
    return bce_with_logits(score, liked)  # <- here


@jax.jit
def fixed(params, users, items, liked):
    return bce_with_logits(jnp.sum(params["user"][users] * params["item"][items], -1), liked)
