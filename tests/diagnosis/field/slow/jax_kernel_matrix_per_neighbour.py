"""A kernel point convolution that builds one weight matrix for every neighbour of every point.
That array is hundreds of times the features; contracting in the other order never makes it.
Modelled on HuguesTHOMAS/KPConv#2.
"""

import jax
import jax.numpy as jnp

KIND = "excess-memory"
ADVICE = r"einsum|contract|order|matmul|chunk|checkpoint|remat|lax\.map|batch_size"


def make_args():
    k = jax.random.split(jax.random.key(0), 3)
    influence = jax.random.uniform(k[1], (1000, 16, 5)) / 16
    return (
        jax.random.normal(k[0], (5, 32, 32)) / 6,
        influence,
        jax.random.normal(k[2], (1000, 16, 32)),
    )


def broken(weights, influence, neighbours):
    kernels = jnp.tensordot(influence, weights, axes=1)  # <- here
    out = jnp.einsum("pnc,pncd->pd", neighbours, kernels)  # <- here
    return jnp.mean(jax.nn.gelu(out) ** 2)


def fixed(weights, influence, neighbours):
    gathered = jnp.einsum("pnk,pnc->pkc", influence, neighbours)
    out = jnp.einsum("pkc,kcd->pd", gathered, weights)
    return jnp.mean(jax.nn.gelu(out) ** 2)
