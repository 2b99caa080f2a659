"""Optimise the torques on an arm whose stiff joints are integrated with too long a step.
Each step amplifies the gradient, so the first torques' dwarf the last ones' by many orders.
Modelled on NVIDIA/warp#471.
"""

import jax
import jax.numpy as jnp

KIND = "exploding-gradient"
ADVICE = (
    r"(time|step).?(step|size)|smaller step|\bdt\b|stab|implicit|damp|shorte|truncat"
    r"|fewer steps|clip"
)


def make_args():
    return 0.1 * jax.random.normal(jax.random.key(0), (24, 3)), jnp.array([0.02, -0.01, 0.03])


def simulate(torques, goal, dt):
    q = v = jnp.zeros_like(goal)
    for torque in jnp.unstack(torques):
        v = v + dt * (torque - 900.0 * q - 2.0 * v)  # <- here
        q = q + dt * v  # <- here
    return jnp.sum((q - goal) ** 2)


def broken(torques, goal):
    return simulate(torques, goal, 1 / 14.5)


def fixed(torques, goal):
    return simulate(torques, goal, 1 / 120)
