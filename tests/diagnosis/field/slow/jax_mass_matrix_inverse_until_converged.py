"""A physics step that inverts its mass matrix by Newton-Schulz iteration until it converges.
The while loop allows forward mode only, so grad raises.
Modelled on google/brax#290.
"""

import jax
import jax.numpy as jnp
from jax import lax

KIND = "backward-error"
ADVICE = (
    r"scan|fori_loop|fixed (number|length|trip)|custom_root|custom_linear_solve|implicit"
    r"|custom_vjp"
)


def make_args():
    return jnp.array([1.0, 1.4, 0.8]), jnp.array([0.5, -1.0, 0.2]), jnp.array([0.1, -0.3, 0.4])


def inverse(a):
    eye = jnp.eye(3, dtype=a.dtype)

    def far(x):
        return jnp.linalg.norm(eye - a @ x) > 1e-4

    return lax.while_loop(far, lambda x: x @ (2 * eye - a @ x), eye / jnp.trace(a))  # <- here


def bounded_inverse(a):
    eye = jnp.eye(3, dtype=a.dtype)
    return lax.scan(lambda x, _: (x @ (2 * eye - a @ x), None), eye / jnp.trace(a), length=8)[0]


@jax.jit
def broken(masses, force, seen):
    return jnp.sum((inverse(jnp.diag(masses) + 0.2) @ force - seen) ** 2)


@jax.jit
def fixed(masses, force, seen):
    return jnp.sum((bounded_inverse(jnp.diag(masses) + 0.2) @ force - seen) ** 2)
