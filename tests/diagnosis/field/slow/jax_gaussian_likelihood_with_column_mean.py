"""The log posterior of a Bayesian linear regression whose weights are a column.
The (77, 1) mean meets 77 observations inside logpdf, and every pair is summed.
Modelled on HIPS/Kayak#14.
"""

import jax
import jax.numpy as jnp

KIND = "silent-broadcast"
ADVICE = r"squeeze|reshape|flatten|ravel|\[(:|\.\.\.), ?(0|None)\]|same shape"


def make_args():
    k1, k2 = jax.random.split(jax.random.key(0))
    x = jax.random.normal(k1, (77, 3))
    y = x @ jnp.array([1.0, -2.0, 0.5]) + 0.3 * jax.random.normal(k2, (77,))
    return {"w": jnp.full((3, 1), 0.1), "log_noise": jnp.array(0.2)}, x, y


def broken(params, x, y):
    mean, noise = x @ params["w"], jnp.exp(params["log_noise"])
    log_likelihood = jax.scipy.stats.norm.logpdf(y, mean, noise).sum()  # <- here
    return 0.5 * jnp.sum(params["w"] ** 2) - log_likelihood


def fixed(params, x, y):
    mean, noise = x @ params["w"], jnp.exp(params["log_noise"])
    log_likelihood = jax.scipy.stats.norm.logpdf(y, mean.ravel(), noise).sum()
    return 0.5 * jnp.sum(params["w"] ** 2) - log_likelihood
