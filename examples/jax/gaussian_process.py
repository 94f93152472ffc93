"""Gaussian process regression by conjugate gradients, and a gradient step on its hyperparameters.

    JAX_PLATFORMS=runnel,cpu python gaussian_process.py [POINTS]

The kernel matrix is written whole. For 100,000 points it would take 37 GiB, and is never stored.
"""

import sys
import time

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.sparse.linalg import cg

Hyperparameters = dict[str, Array]

LANDMARKS = 512


def kernel(theta: Hyperparameters, x: Array, y: Array) -> Array:
    x, y = x / jnp.exp(theta["log_length"]), y / jnp.exp(theta["log_length"])
    return jnp.exp(-0.5 * ((x[:, None] - y[None]) ** 2).sum(-1))


def fit(theta: Hyperparameters, x: Array, y: Array) -> Array:
    """The weights `(K + noise I)⁻¹ y`. A low-rank sketch of K is the preconditioner."""
    noise, k = jnp.exp(2 * theta["log_noise"]), kernel(theta, x, x)

    values, vectors = jnp.linalg.eigh(kernel(theta, x[:LANDMARKS], x[:LANDMARKS]))
    whiten = vectors * jax.lax.rsqrt(values.clip(1e-5 * values[-1]))
    sketch = kernel(theta, x, x[:LANDMARKS]) @ whiten
    values, vectors = jnp.linalg.eigh(sketch.T @ sketch)
    basis = jax.lax.stop_gradient(sketch @ vectors * jax.lax.rsqrt(values.clip(0) + noise))

    def precondition(v: Array) -> Array:
        return v - basis @ (basis.T @ v)

    weights: Array
    weights, _ = cg(lambda v: k @ v + noise * v, y, M=precondition, tol=1e-3, maxiter=50)
    return weights


def loss(theta: Hyperparameters, x: Array, y: Array, x_test: Array, y_test: Array) -> Array:
    """The logarithm of the mean squared error at points that the fit has not seen."""
    return jnp.log(jnp.mean((kernel(theta, x_test, x) @ fit(theta, x, y) - y_test) ** 2))


def truth(x: Array) -> Array:
    return jnp.sin(6 * x[:, 0]) * jnp.cos(4 * x[:, 1])


def main(points: int) -> None:
    keys = jax.random.split(jax.random.key(0), 3)
    x = jax.random.uniform(keys[0], (points, 2), minval=-2, maxval=2)
    y = truth(x) + 0.5 * jax.random.normal(keys[1], (points,))
    x_test = jax.random.uniform(keys[2], (2000, 2), minval=-2, maxval=2)
    theta = {"log_length": jnp.log(jnp.float32(0.9)), "log_noise": jnp.log(jnp.float32(1.0))}

    loss_and_gradient = jax.jit(jax.value_and_grad(loss))
    for _ in range(2):
        start = time.perf_counter()
        value, gradient = loss_and_gradient(theta, x, y, x_test, truth(x_test))
        length, noise = jnp.exp(theta["log_length"]), jnp.exp(theta["log_noise"])
        report = f"length {length:.3f}, noise {noise:.3f}: loss {value:.3f}"
        print(f"{report}, in {time.perf_counter() - start:.1f} s")
        theta = jax.tree.map(lambda value, slope: value - 0.2 * slope.clip(-1, 1), theta, gradient)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100_000)
