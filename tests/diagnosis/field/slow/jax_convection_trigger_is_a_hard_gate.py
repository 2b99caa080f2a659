"""Calibrate a convection scheme that switches on above a critical humidity.
The threshold is only ever compared, so its gradient is zero while the rate's is fine.
Modelled on climate-analytics-lab/jax-gcm#567.
"""

import jax
import jax.numpy as jnp

KIND = "lost-gradient"
ADVICE = r"sigmoid|tanh|smooth|soft|straight.through|surrogate"


def make_args():
    humidity = jax.random.uniform(jax.random.key(0), (400,), minval=0.4, maxval=1.0)
    rain = jnp.where(humidity > 0.7, 3.0 * humidity, 0.0)
    return {"critical": jnp.array(0.85), "rate": jnp.array(2.0)}, humidity, rain


def broken(params, humidity, rain):
    flux = jnp.where(humidity > params["critical"], params["rate"] * humidity, 0.0)  # <- here
    return jnp.mean((flux - rain) ** 2)


def fixed(params, humidity, rain):
    gate = jax.nn.sigmoid((humidity - params["critical"]) / 0.03)
    return jnp.mean((gate * params["rate"] * humidity - rain) ** 2)
