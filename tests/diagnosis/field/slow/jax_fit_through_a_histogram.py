"""Fit a galaxy population by matching the histogram of its predicted masses.
Counts do not change smoothly with the masses, so only the prior has a gradient.
Modelled on ArgonneCPAC/diffsky#322, which adds the smooth histogram that cures this.
"""

import jax
import jax.numpy as jnp

KIND = "lost-gradient"
ADVICE = r"sigmoid|smooth|soft|kernel|kde|interpolat|surrogate"


def make_args():
    halo = jax.random.normal(jax.random.key(0), (500,))
    seen = jnp.array([0.02, 0.08, 0.15, 0.25, 0.25, 0.15, 0.08, 0.02])
    return jnp.array([0.5, 0.7]), halo, jnp.linspace(-2.5, 2.5, 9), seen


def broken(theta, halo, edges, seen):
    mass = theta[0] + theta[1] * halo
    counts, _ = jnp.histogram(mass, bins=edges)  # <- here
    return jnp.sum((counts / len(halo) - seen) ** 2) + 1e-3 * jnp.sum(theta**2)


def fixed(theta, halo, edges, seen):
    mass = theta[0] + theta[1] * halo
    counts = jnp.diff(jax.nn.sigmoid((edges[:, None] - mass) / 0.15).sum(axis=1))
    return jnp.sum((counts / len(halo) - seen) ** 2) + 1e-3 * jnp.sum(theta**2)
