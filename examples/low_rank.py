"""Writes low_rank.mlir: `python low_rank.py > low_rank.mlir`. It needs JAX."""

import jax
import jax.numpy as jnp

SIZE, RANK = 100_000, 16


def low_rank(d: jax.Array, u: jax.Array, w: jax.Array, v: jax.Array) -> jax.Array:
    matrix = jnp.diag(d) + u @ w.T
    return matrix @ v


if __name__ == "__main__":
    # Locations name this file without its folder, and hold no call stack.
    jax.config.update("jax_hlo_source_file_canonicalization_regex", ".*/")
    jax.config.update("jax_include_full_tracebacks_in_locations", False)
    vector = jax.ShapeDtypeStruct((SIZE,), jnp.float32)
    factor = jax.ShapeDtypeStruct((SIZE, RANK), jnp.float32)
    lowered = jax.jit(low_rank).lower(vector, factor, factor, vector)
    print(lowered.as_text(debug_info=True), end="")
