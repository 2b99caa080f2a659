"""Many rounds of message passing on a graph with far more edges than nodes.
Backward keeps every round's edge activations, though the node states are tiny.
Modelled on energnn/energnn#96.
"""

import jax
import jax.numpy as jnp
from jax import lax

KIND = "excess-memory"
ADVICE = r"checkpoint|remat|recomput"


def make_args():
    k = jax.random.split(jax.random.key(0), 4)
    params = {"gain": 1 + 0.1 * jax.random.normal(k[0], (32,)), "mix": 0.5 * jnp.eye(32)}
    edges = jax.random.randint(k[2], (2, 8000), 0, 100)
    return params, jax.random.normal(k[1], (100, 32)), edges


def exchange(params, edges, nodes):
    messages = jnp.tanh(params["gain"] * (nodes[edges[0]] - nodes[edges[1]]))  # <- here
    return nodes + jax.ops.segment_sum(messages, edges[1], 100) @ params["mix"] / 2000


@jax.jit
def broken(params, nodes, edges):
    for _ in range(24):
        nodes = exchange(params, edges, nodes)
    return jnp.mean(nodes**2)


@jax.jit
def fixed(params, nodes, edges):
    step = jax.checkpoint(lambda nodes, _: (exchange(params, edges, nodes), None))
    return jnp.mean(lax.scan(step, nodes, length=24)[0] ** 2)
