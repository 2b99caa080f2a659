"""A regression network that ends in a ReLU to keep its prediction positive.
The last layer's output is negative for every sample, so it predicts zero for ever.
Modelled on joaopauloschuler/neural-api#35.
"""

import jax
import jax.numpy as jnp

KIND = "vanishing-gradient"
ADVICE = r"leaky|softplus|gelu|\belu|initiali[sz]|bias|remove"


def make_args():
    k = jax.random.split(jax.random.key(2), 3)
    params = {
        "w1": jax.random.normal(k[0], (5, 8)) / 5,
        "w2": 0.3 * jax.random.normal(k[1], (8,)) - 0.3,
        "b2": jnp.zeros(()),
    }
    quotes = jax.random.uniform(k[2], (32, 5))
    return params, quotes, quotes.mean(axis=1)


def score(params, quotes):
    return jax.nn.sigmoid(quotes @ params["w1"]) @ params["w2"] + params["b2"]


def broken(params, quotes, price):
    predicted = jax.nn.relu(score(params, quotes))  # <- here
    return jnp.mean((predicted - price) ** 2)


def fixed(params, quotes, price):
    predicted = jax.nn.softplus(score(params, quotes))
    return jnp.mean((predicted - price) ** 2)
