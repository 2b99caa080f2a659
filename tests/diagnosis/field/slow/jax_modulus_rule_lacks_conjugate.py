"""Phase retrieval with a hand-written derivative for the modulus of a complex field.
The rule omits the conjugate, so the imaginary direction is followed the wrong way.
Modelled on jax-ml/jax#979.
"""

import jax
import jax.numpy as jnp

KIND = "wrong-gradient"
ADVICE = (
    r"conj|check_grads|(correct|fix|check|rewrite|compare|derive).{0,60}(jvp|rule)"
    r"|rule.{0,60}(must|should)"
)


@jax.custom_jvp
def modulus(z):
    return jnp.sqrt(z.real**2 + z.imag**2)


@modulus.defjvp
def modulus_jvp(primals, tangents):
    (z,), (dz,) = primals, tangents
    r = modulus(z)
    return r, jnp.real(z * dz) / r  # <- here


def make_args():
    k1, k2 = jax.random.split(jax.random.key(0))
    return jax.random.normal(k1, (8, 8)), jax.random.uniform(k2, (8, 8), maxval=2.0)


def far_field(phase):
    return jnp.fft.fft2(jnp.exp(1j * phase), norm="ortho")


def broken(phase, measured):
    return jnp.mean((modulus(far_field(phase)) - measured) ** 2)


def fixed(phase, measured):
    return jnp.mean((jnp.abs(far_field(phase)) - measured) ** 2)
