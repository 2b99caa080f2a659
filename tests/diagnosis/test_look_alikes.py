"""Well-known losses that look like a fault of training, each beside the fault itself."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from tests.diagnosis.reports import assert_healthy, only_finding
from tests.frameworks import JAX, both


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def network(*sizes):
    return nn.Sequential(nn.Linear(*sizes[:2]), nn.Tanh(), nn.Linear(*sizes[1:]))


@both
def test_a_floor_under_a_term_is_meant_but_one_under_a_prediction_is_not(fw):
    def free_nats(p):
        divergence = ((p[0] - p[1]) ** 2).sum()
        floored = fw.xp.clip(divergence, 3.0, None)
        return 0.5 * floored + ((p[0] - 1) ** 2).sum()

    def stuck(p):
        floored = fw.xp.clip(p[1], 3.0, None)
        return ((p[0] + floored - 1) ** 2).sum()

    params = [fw.array([0.1, 0.3]), fw.array([0.2, -0.4])]
    assert_healthy(free_nats, params)
    only_finding("vanishing-gradient", "clip", stuck, params)


def test_a_network_that_is_trained_through_its_derivative():
    def forces(model, x):
        x = x.clone().requires_grad_()
        return torch.autograd.grad(model(x).sum(), x, create_graph=True)[0].square().mean()

    def unused_head(model, x):
        hidden = model[:2](x)
        logits = model[2](hidden)  # noqa: F841
        return hidden.square().mean()

    assert_healthy(forces, network(2, 8, 1), torch.randn(6, 2))
    only_finding("lost-gradient", "logits", unused_head, network(2, 8, 1), torch.randn(6, 2))


def test_collocation_points_are_no_parameter():
    def residual(model):
        u = model(model.points)
        (slope,) = torch.autograd.grad(u.sum(), model.points, create_graph=True)
        return (slope + u).square().mean()

    model = network(1, 8, 1)
    model.points = torch.rand(6, 1).requires_grad_()
    assert_healthy(residual, model)


def test_positives_against_negatives_is_no_silent_broadcast():
    def ranking(model, x, y):
        scores = model(x)
        positive, negative = scores[y == 1], scores[y == 0].view(-1)
        return F.softplus(negative - positive).mean()

    assert_healthy(ranking, network(3, 8, 1), torch.randn(12, 3), torch.arange(12) % 2)


def test_pooling_by_a_softmax_of_probabilities():
    def pooled(model, x):
        p = model(x).softmax(2)
        return -(p * p.softmax(1)).sum(1)[:, 0].log().mean()

    assert_healthy(pooled, network(3, 8, 4), torch.randn(2, 5, 3))


def test_a_hard_gumbel_softmax_is_checked_and_hides_no_cut():
    def loss(stop):
        return lambda w: (F.gumbel_softmax(w, hard=True) * stop(w).sin()).sum()

    assert_healthy(loss(torch.clone), torch.randn(4, 3))
    only_finding("lost-gradient", "stop", loss(torch.detach), torch.randn(4, 3))


def test_a_ready_made_attention_of_modest_size():
    def loss(layer, x):
        return layer(x, x, x)[0].square().mean()

    assert_healthy(loss, nn.MultiheadAttention(16, 4), torch.randn(512, 2, 16))


@pytest.mark.slow
def test_the_rounding_of_a_gradient_at_a_minimum_is_no_fault():
    x = jnp.linspace(0, 5, 50)
    y = jnp.sin(x) + 0.1 * np.random.default_rng(0).normal(size=50).astype("f4")

    def loss(p):
        kernel = jnp.exp(p[0] - 0.5 * (x[:, None] - x) ** 2 / jnp.exp(2 * p[1]))
        kernel += jnp.exp(p[2]) * jnp.eye(50)
        return -jax.scipy.stats.multivariate_normal.logpdf(y, 0 * y, kernel)

    slope, point = jax.jit(jax.grad(loss)), jnp.zeros(3)
    for _ in range(2000):
        point -= 0.01 * slope(point)
    assert_healthy(loss, point)


@both
def test_a_scale_may_rest_on_its_cap_but_not_start_far_beyond_it(fw):
    def loss(p):
        scale = fw.xp.clip(fw.xp.exp(p[0]), None, 100.0)
        return ((scale * p[1] - 1) ** 2).sum()

    assert_healthy(loss, [fw.array(4.61), fw.array([0.1, 0.2])])
    only_finding("vanishing-gradient", "clip", loss, [fw.array(6.0), fw.array([0.1, 0.2])])


def test_a_spatial_transformer_that_starts_at_the_identity():
    def loss(theta, image, target):
        grid = F.affine_grid(theta, image.shape, align_corners=False)
        return F.mse_loss(F.grid_sample(image, grid, align_corners=False), target)

    assert_healthy(loss, torch.eye(2, 3)[None], *torch.randn(2, 1, 1, 8, 8))


def test_an_interpolations_corner_hides_no_wrong_rule():
    def loss(slope):
        def warped(shift, image):
            places = jnp.arange(1.0, 7.0) + shift
            moved = jax.scipy.ndimage.map_coordinates(image, [places], order=1)
            return JAX.with_rule(jnp.sin, slope)(moved).sum()

        return warped

    args = jnp.zeros(6), jnp.array([0.3, -1.0, 0.8, 0.1, -0.6, 1.2, 0.0, 0.5])
    assert_healthy(loss(jnp.cos), *args)
    only_finding("wrong-gradient", "", loss(jnp.sin), *args)
