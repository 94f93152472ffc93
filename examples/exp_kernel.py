"""Writes exp_kernel.mlir: `python exp_kernel.py > exp_kernel.mlir`. It needs JAX."""

import jax
import jax.numpy as jnp


def exp_kernel(a: jax.Array, b: jax.Array, v: jax.Array) -> jax.Array:
    return jnp.exp(a[:, None] + b) @ v


if __name__ == "__main__":
    vector = jax.ShapeDtypeStruct((20_000,), jnp.float32)
    print(jax.jit(exp_kernel).lower(vector, vector, vector).as_text(), end="")
