"""JAX's solvers have derivatives of their own, which hold only for a true solution."""

import jax
import jax.numpy as jnp
import pytest
from jax.experimental.ode import odeint

from tests.diagnosis.reports import assert_healthy, only_finding

pytestmark = pytest.mark.slow


def test_a_root_needs_the_right_tangent_solve():
    def loss(tangent_solve):
        def root(a):
            return jax.lax.custom_root(
                lambda x: x**3 - a, 1.0, lambda *_: a ** (1 / 3), tangent_solve
            )

        return root

    assert_healthy(loss(lambda g, y: y / g(1.0)), jnp.array(3.0))
    found = only_finding("wrong-gradient", "root", loss(lambda g, y: y * g(1.0)), jnp.array(3.0))
    assert "tangent_solve" in found.fix


def test_a_matrix_that_is_said_to_be_symmetric_must_be():
    def loss(b, matrix):
        solve = lambda _, b: jnp.linalg.solve(matrix, b)  # noqa: E731
        x = jax.lax.custom_linear_solve(lambda v: matrix @ v, b, solve, symmetric=True)
        return (x**2).sum()

    assert_healthy(loss, jnp.ones(2), jnp.array([[2.0, 1.0], [1.0, 3.0]]))
    lopsided = jnp.array([[2.0, 2.0], [0.0, 3.0]])
    found = only_finding("wrong-gradient", "custom_linear_solve", loss, jnp.ones(2), lopsided)
    assert "transpose_solve" in found.fix


def test_conjugate_gradients_may_stop_at_a_loose_tolerance_but_not_after_two_steps():
    def loss(diagonal, options):
        x, _ = jax.scipy.sparse.linalg.cg(lambda v: diagonal * v, jnp.ones(200), **options)
        return (x**2).sum()

    diagonal = jnp.linspace(0.1, 10, 200)
    assert_healthy(loss, diagonal, {"tol": 1e-3})
    assert "maxiter" in only_finding("wrong-gradient", "cg(", loss, diagonal, {"maxiter": 2}).fix


def test_an_ode_may_be_solved_loosely_but_not_with_a_stop_inside():
    def loss(k, stop):
        def pendulum(y, t, k):
            return jnp.stack([y[1], -k[0] * jnp.sin(stop(y[0])) - k[1] * y[1]])

        path = odeint(pendulum, jnp.ones(2), jnp.array([0.0, 5.0]), k, rtol=1e-3, atol=1e-3)
        return path[-1].sum()

    k = jnp.array([2.5, 0.1])
    assert_healthy(loss, k, jnp.asarray)
    found = only_finding("wrong-gradient", "odeint", loss, k, jax.lax.stop_gradient)
    assert "stop_gradient" in found.fix
