"""MAML on sine waves, differentiating through three inner gradient steps for each task."""

import jax
import jax.numpy as jnp

KIND = None
broken = None


def make_args():
    k = jax.random.split(jax.random.key(0), 5)
    params = {
        "w1": jax.random.normal(k[0], (1, 20)),
        "b1": 0.3 * jax.random.normal(k[1], (20,)),
        "w2": jax.random.normal(k[2], (20, 1)) / 5,
    }
    x = jax.random.uniform(k[3], (4, 2, 10, 1), minval=-3.0, maxval=3.0)
    return params, x, jnp.sin(x + jax.random.uniform(k[4], (4, 1, 1, 1), maxval=3.0))


def error(params, x, y):
    return jnp.mean((jnp.tanh(x @ params["w1"] + params["b1"]) @ params["w2"] - y) ** 2)


@jax.jit
def fixed(params, x, y):
    def task(x, y):
        fast = params
        for _ in range(3):
            fast = jax.tree.map(lambda p, g: p - 0.02 * g, fast, jax.grad(error)(fast, x[0], y[0]))
        return error(fast, x[1], y[1])

    return jax.vmap(task)(x, y).mean()
