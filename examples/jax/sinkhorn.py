"""Moves a cloud of points onto a ring, down the gradient of a Sinkhorn loss.

    JAX_PLATFORMS=runnel,cpu python sinkhorn.py [POINTS]

The matrix of costs is made before the loop, as in the textbook, and is never stored.
"""

import sys

import jax
import jax.numpy as jnp
from jax import Array
from jax.nn import logsumexp

BLUR, ITERATIONS = 0.05, 15


def sinkhorn(x: Array, y: Array) -> Array:
    """The entropic cost of transport between two clouds of equal weights."""
    cost = 0.5 * ((x[:, None] - y[None]) ** 2).sum(-1)

    def soft_minimum(values: Array, axis: int) -> Array:
        return -BLUR * (logsumexp(-values / BLUR, axis) - jnp.log(values.shape[axis]))

    def iterate(_: Array, g: Array) -> Array:
        f = soft_minimum(cost - g[None], 1)
        return soft_minimum(cost - f[:, None], 0)

    # At the optimum, the gradient need not pass through the iterations.
    g = jax.lax.stop_gradient(jax.lax.fori_loop(0, ITERATIONS, iterate, jnp.zeros(len(y))))
    return soft_minimum(cost - g[None], 1).mean() + g.mean()


def main(points: int) -> None:
    keys = jax.random.split(jax.random.key(0))
    x = 0.3 * jax.random.normal(keys[0], (points, 2))
    angles = jax.random.uniform(keys[1], (points,), maxval=2 * jnp.pi)
    ring = jnp.stack([1 + jnp.cos(angles), jnp.sin(angles)], axis=1)

    loss_and_gradient = jax.jit(jax.value_and_grad(sinkhorn))
    for step in range(4):
        value, gradient = loss_and_gradient(x, ring)
        print(f"step {step}: loss {value:.4f}")
        x -= 0.7 * points * gradient


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 20_000)
