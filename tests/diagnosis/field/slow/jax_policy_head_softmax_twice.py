"""The AlphaZero loss, given the policy head's probabilities in place of its logits.
The cross entropy normalises them again, and the policy can hardly sharpen.
Modelled on suragnair/alpha-zero-general#45.
"""

import jax
import jax.numpy as jnp

KIND = "double-softmax"
ADVICE = (
    r"(remove|drop|delete|without).{0,40}softmax|(pass|give|feed|use|return).{0,40}(logits"
    r"|raw)"
)


def make_args():
    k = jax.random.split(jax.random.key(0), 6)
    params = {
        "trunk": jax.random.normal(k[0], (36, 24)) / 5,
        "policy": jax.random.normal(k[1], (24, 37)) / 4,
        "value": jax.random.normal(k[2], (24,)) / 5,
    }
    boards = jax.random.randint(k[3], (16, 36), -1, 2).astype(jnp.float32)
    visits = jax.random.dirichlet(k[4], jnp.full(37, 0.3), (16,))
    return params, boards, visits, jnp.sign(jax.random.normal(k[5], (16,)))


def network(params, boards):
    h = jax.nn.relu(boards @ params["trunk"])
    pi = h @ params["policy"]
    prob = jax.nn.softmax(pi)  # <- here
    return pi, prob, jnp.tanh(h @ params["value"])


def softmax_cross_entropy(logits, targets):
    return -jnp.sum(targets * jax.nn.log_softmax(logits), axis=-1).mean()  # <- here


def broken(params, boards, visits, outcome):
    _, prob, value = network(params, boards)
    return softmax_cross_entropy(prob, visits) + jnp.mean((value - outcome) ** 2)  # <- here


def fixed(params, boards, visits, outcome):
    pi, _, value = network(params, boards)
    return softmax_cross_entropy(pi, visits) + jnp.mean((value - outcome) ** 2)
