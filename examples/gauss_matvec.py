"""Writes gauss_matvec.mlir: `python gauss_matvec.py > gauss_matvec.mlir`. It needs JAX."""

import jax
import jax.numpy as jnp

POINTS = 100_000


def sqdist(x: jax.Array, y: jax.Array) -> jax.Array:
    return jnp.sum((x[:, None] - y[None]) ** 2, axis=-1)


def gauss_matvec(x: jax.Array, y: jax.Array, v: jax.Array) -> jax.Array:
    return jnp.exp(-sqdist(x, y)) @ v


if __name__ == "__main__":
    points = jax.ShapeDtypeStruct((POINTS, 3), jnp.float32)
    weights = jax.ShapeDtypeStruct((POINTS,), jnp.float32)
    print(jax.jit(gauss_matvec).lower(points, points, weights).as_text(), end="")
