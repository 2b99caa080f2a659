"""Logistic regression on raw incomes, with cross entropy taken on clipped probabilities.
Every sigmoid is saturated, so the confidently wrong samples give no gradient.
Modelled on keras-team/keras#9664.
"""

import jax
import jax.numpy as jnp

KIND = "vanishing-gradient"
ADVICE = r"logits|log_sigmoid|softplus|normali[sz]|standardi[sz]|scale|smaller"


def make_args():
    k1, k2 = jax.random.split(jax.random.key(0))
    x = jax.random.uniform(k1, (50, 3), minval=200.0, maxval=900.0)
    labels = jax.random.bernoulli(k2, 0.5, (50,)).astype(jnp.float32)
    return {"w": jnp.array([0.2, 0.05, 0.1]), "b": jnp.zeros(())}, x, labels


def broken(params, x, y):
    p = jax.nn.sigmoid(x @ params["w"] + params["b"])  # <- here
    p = jnp.clip(p, 1e-7, 1 - 1e-7)  # <- here
    return -jnp.mean(y * jnp.log(p) + (1 - y) * jnp.log(1 - p))


def fixed(params, x, y):
    z = (x - x.mean(0)) / x.std(0) @ params["w"] + params["b"]
    return -jnp.mean(y * jax.nn.log_sigmoid(z) + (1 - y) * jax.nn.log_sigmoid(-z))
