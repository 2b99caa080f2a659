"""Wrap a NumPy linear operator with pure_callback, and give it a JVP that calls it again.
Forward mode works, but a callback on the tangent cannot be transposed, so grad raises.
Modelled on jax-ml/jax#30401.
"""

import jax
import jax.numpy as jnp
import numpy as np

KIND = "backward-error"
ADVICE = r"custom_vjp|linear_call|(jnp|jax\.numpy|jax op|in jax)"


def on_host(function, x):
    like = jax.ShapeDtypeStruct(x.shape, x.dtype)
    return jax.pure_callback(lambda v: function(np.asarray(v)), like, x)  # <- here


@jax.custom_jvp
def project(x):
    return on_host(np.cumsum, x)


@project.defjvp
def project_jvp(primals, tangents):
    return project(primals[0]), on_host(np.cumsum, tangents[0])  # <- here


@jax.custom_vjp
def project_with_adjoint(x):
    return on_host(np.cumsum, x)


project_with_adjoint.defvjp(
    lambda x: (project_with_adjoint(x), None),
    lambda _, g: (on_host(lambda v: np.cumsum(v[::-1])[::-1].copy(), g),),
)


def make_args():
    return jnp.linspace(0.1, 1.0, 12), jnp.linspace(0.0, 4.0, 12)


def broken(density, sinogram):
    return jnp.sum((project(density) - sinogram) ** 2)


def fixed(density, sinogram):
    return jnp.sum((project_with_adjoint(density) - sinogram) ** 2)
