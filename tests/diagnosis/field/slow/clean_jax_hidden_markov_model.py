"""The forward algorithm in log space, with a hand-written log-sum-exp that stops its shift."""

import math

import jax
import jax.numpy as jnp
from jax import lax

KIND = None
broken = None


def make_args():
    k = jax.random.split(jax.random.key(0), 3)
    params = {"move": jax.random.normal(k[0], (4, 4)), "emit": jax.random.normal(k[1], (4, 7))}
    return params, jax.random.randint(k[2], (120,), 0, 7)


def log_sum_exp(x):
    shift = lax.stop_gradient(x.max(axis=0))
    return shift + jnp.log(jnp.exp(x - shift).sum(axis=0))


@jax.jit
def fixed(params, symbols):
    move, emit = jax.nn.log_softmax(params["move"]), jax.nn.log_softmax(params["emit"])

    def step(alpha, symbol):
        return log_sum_exp(alpha[:, None] + move) + emit[:, symbol], None

    alpha, _ = lax.scan(step, emit[:, symbols[0]] - math.log(4), symbols[1:])
    return -log_sum_exp(alpha) / len(symbols)
