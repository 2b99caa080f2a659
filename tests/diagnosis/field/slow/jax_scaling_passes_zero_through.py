"""Scale offsets by powers of two, passing zeros through untouched to keep their sign.
The offsets start at zero, where the special case has slope one and not the scale.
Modelled on jax-ml/jax#37992.
"""

import jax.numpy as jnp

KIND = "kink"
ADVICE = (
    r"branch|special.case|where|smooth|custom_jvp|(away from|off) (the |that |this )?(corner"
    r"|kink|zero|point|0)|perturb|nudge"
)


def make_args():
    return jnp.zeros(5), jnp.arange(1, 6), jnp.array([0.5, -1.0, 2.0, 3.0, -4.0])


def ldexp(x, exponent):
    return jnp.where(x == 0, x, x * 2.0**exponent)  # <- here


def broken(offsets, levels, wanted):
    return jnp.sum((jnp.cumsum(ldexp(offsets, levels)) - wanted) ** 2)


def fixed(offsets, levels, wanted):
    return jnp.sum((jnp.cumsum(offsets * 2.0**levels) - wanted) ** 2)
