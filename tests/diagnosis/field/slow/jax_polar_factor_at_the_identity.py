"""Keep a learnt alignment orthogonal by taking the polar factor of its SVD.
It starts at the identity, where all singular values are equal and the SVD's rule divides by zero.
Modelled on jax-ml/jax#8732.
"""

import jax
import jax.numpy as jnp

KIND = "nonfinite-gradient"
ADVICE = (
    r"degenera|repeated|distinct|equal (singular|eigen)|perturb|jitter|noise|broaden|newton"
    r"|custom_[jv]"
)


def make_args():
    k1, k2 = jax.random.split(jax.random.key(0))
    return jnp.eye(4), jax.random.normal(k1, (30, 4)), jax.random.normal(k2, (30, 4))


def broken(weight, source, target):
    u, _, vt = jnp.linalg.svd(weight, full_matrices=False)  # <- here
    return jnp.mean((source @ (u @ vt) - target) ** 2)


def fixed(weight, source, target):
    q = weight
    for _ in range(5):
        q = 0.5 * (q + jnp.linalg.inv(q).T)
    return jnp.mean((source @ q - target) ** 2)
