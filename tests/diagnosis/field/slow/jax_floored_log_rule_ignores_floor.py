"""Ordinal regression with a hand-written rule for the log of a floored probability.
Where the floor is active the cost is flat, but the rule still divides by the floor.
Modelled on ayrna/skordinal#122.
"""

import jax
import jax.numpy as jnp

KIND = "wrong-gradient"
ADVICE = (
    r"check_grads|(correct|fix|check|rewrite|compare|derive).{0,60}(vjp|bwd|backward|rule)"
    r"|rule.{0,60}(must|should)"
)
FLOOR = 0.05


@jax.custom_vjp
def floored_log(p):
    return jnp.log(jnp.maximum(p, FLOOR))


def floored_log_fwd(p):
    return floored_log(p), jnp.maximum(p, FLOOR)


def floored_log_bwd(floored, g):
    return (g / floored,)  # <- here


floored_log.defvjp(floored_log_fwd, floored_log_bwd)


def make_args():
    k = jax.random.split(jax.random.key(0), 3)
    params = {"w": jax.random.normal(k[0], (5,)), "cuts": jnp.array([-1.0, 0.0, 1.2])}
    return params, jax.random.normal(k[1], (60, 5)), jax.random.randint(k[2], (60,), 0, 4)


def likelihood(params, x, grade):
    below = jax.nn.sigmoid(params["cuts"] - (x @ params["w"])[:, None])
    return jnp.diff(below, prepend=0.0, append=1.0)[jnp.arange(len(grade)), grade]


def broken(params, x, grade):
    return -floored_log(likelihood(params, x, grade)).mean()


def fixed(params, x, grade):
    return -jnp.log(jnp.maximum(likelihood(params, x, grade), FLOOR)).mean()
