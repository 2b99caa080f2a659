"""Volume rendering along rays, with softplus densities, sigmoid colours and expm1 for opacity."""

import jax
import jax.numpy as jnp

KIND = None
broken = None


def make_args():
    k = jax.random.split(jax.random.key(0), 4)
    params = {
        "w1": jax.random.normal(k[0], (18, 24)) / 3,
        "w2": jax.random.normal(k[1], (24, 4)) / 4,
    }
    return params, jax.random.normal(k[2], (20, 3)), jax.random.uniform(k[3], (20, 3))


@jax.jit
def fixed(params, directions, pixels):
    directions = directions / jnp.linalg.norm(directions, axis=1, keepdims=True)
    points = directions[:, None] * jnp.linspace(0.5, 3.6, 32)[:, None]
    waves = [wave(points * octave) for octave in (1, 2, 4) for wave in (jnp.sin, jnp.cos)]
    raw = jax.nn.relu(jnp.concatenate(waves, axis=-1) @ params["w1"]) @ params["w2"]
    depth = 0.1 * jax.nn.softplus(raw[..., 0])
    weights = -jnp.expm1(-depth) * jnp.exp(depth - jnp.cumsum(depth, axis=1))
    colour = jnp.sum(weights[..., None] * jax.nn.sigmoid(raw[..., 1:]), axis=1)
    return jnp.mean((colour - pixels) ** 2)
