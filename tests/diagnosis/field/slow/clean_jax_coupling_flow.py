"""A RealNVP density with six affine couplings, their scales bounded by tanh."""

import jax
import jax.numpy as jnp

KIND = None
broken = None


def make_args():
    keys = jax.random.split(jax.random.key(0), 13)
    layers = [
        {"in": jax.random.normal(a, (2, 16)) / 2, "out": jax.random.normal(b, (16, 4)) / 12}
        for a, b in zip(keys[:6], keys[6:12], strict=True)
    ]
    return layers, jax.random.normal(keys[12], (64, 4))


@jax.jit
def fixed(layers, x):
    log_det = 0.0
    for layer in layers:
        kept, moved = jnp.split(x, 2, axis=1)
        raw, shift = jnp.split(jax.nn.gelu(kept @ layer["in"]) @ layer["out"], 2, axis=1)
        log_scale = jnp.tanh(raw)
        x = jnp.concatenate([moved * jnp.exp(log_scale) + shift, kept], axis=1)
        log_det += log_scale.sum(axis=1)
    return jnp.mean(0.5 * jnp.sum(x**2, axis=1) - log_det)
