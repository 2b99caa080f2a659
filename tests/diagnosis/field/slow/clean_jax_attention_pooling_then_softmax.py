"""Attention pooling before a classifier. There are two softmaxes, and each is given logits."""

import jax
import jax.numpy as jnp

KIND = None
broken = None


def make_args():
    k = jax.random.split(jax.random.key(0), 5)
    params = {
        "embed": jax.random.normal(k[0], (50, 12)),
        "query": jax.random.normal(k[1], (12,)) / 3,
        "head": jax.random.normal(k[2], (12, 4)) / 3,
    }
    mask = jnp.arange(9) < jnp.array([9, 3, 6, 8, 2, 5])[:, None]
    return (
        params,
        jax.random.randint(k[3], (6, 9), 0, 50),
        mask,
        jax.random.randint(k[4], (6,), 0, 4),
    )


def fixed(params, tokens, mask, labels):
    h = params["embed"][tokens]
    attention = jax.nn.softmax(jnp.where(mask, h @ params["query"], -jnp.inf))
    logits = jnp.einsum("bt,btd->bd", attention, h) @ params["head"]
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], axis=1).mean()
