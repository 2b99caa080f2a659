"""Shape the lowest mode of a chain of springs, found with the general eigensolver.
The eigenvectors of eig have no derivative by default, though the matrix is symmetric.
Modelled on jax-ml/jax#24308.
"""

import jax.numpy as jnp

KIND = "backward-error"
ADVICE = r"eigh|enable_eigvec_derivs|custom_[jv]"


def make_args():
    return jnp.array([2.0, 2.6, 3.1, 2.3, 3.8]), jnp.full(5, 0.2)


def stiffness(springs):
    return jnp.diag(springs) - jnp.eye(5, k=1) - jnp.eye(5, k=-1)


def broken(springs, wanted):
    values, modes = jnp.linalg.eig(stiffness(springs))  # <- here
    lowest = modes[:, jnp.argmin(values.real)].real
    return jnp.sum((lowest**2 - wanted) ** 2)


def fixed(springs, wanted):
    _, modes = jnp.linalg.eigh(stiffness(springs))
    return jnp.sum((modes[:, 0] ** 2 - wanted) ** 2)
