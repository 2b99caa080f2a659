"""A CLIP loss, whose batch x batch matrix of similarities is wanted."""

import jax
import jax.numpy as jnp

KIND = None
broken = None


def make_args():
    k = jax.random.split(jax.random.key(0), 4)
    params = {
        "image": jax.random.normal(k[0], (20, 12)) / 4,
        "text": jax.random.normal(k[1], (14, 12)) / 4,
        "log_scale": jnp.log(1 / 0.07),
    }
    return params, jax.random.normal(k[2], (32, 20)), jax.random.normal(k[3], (32, 14))


def unit(x):
    return x / jnp.linalg.norm(x, axis=-1, keepdims=True)


def fixed(params, images, texts):
    scale = jnp.minimum(jnp.exp(params["log_scale"]), 100.0)
    logits = scale * unit(images @ params["image"]) @ unit(texts @ params["text"]).T
    both = jax.nn.log_softmax(logits, axis=0) + jax.nn.log_softmax(logits, axis=1)
    return -0.5 * jnp.mean(jnp.diag(both))
