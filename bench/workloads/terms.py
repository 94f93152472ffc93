"""Terms and shapes that several workloads have."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array, lax

from .workload import Shapes

Pair = tuple[Array, Array]


def by_rows(row: Callable, *rows: Array, batch: int = 32) -> Array:
    """Map `row` over the leading axis, a cache-sized batch at a time, gradients included."""
    return lax.map(jax.checkpoint(lambda args: row(*args)), rows, batch_size=batch)


def sqdist(x: Array, y: Array) -> Array:
    return ((x[:, None, :] - y[None, :, :]) ** 2).sum(-1)


def sqdist_by_matmul(x: Array, y: Array) -> Array:
    return (x * x).sum(1)[:, None] + (y * y).sum(1)[None, :] - 2 * x @ y.T


def sqdist_to(point: Array, columns: Array) -> Array:
    """Distances from one point to all of `columns` (D x M), in the layout XLA vectorises."""
    first, *rest = ((point[d] - columns[d]) ** 2 for d in range(len(columns)))
    return sum(rest, first)


def lazy_sqdist(x: np.ndarray, y: np.ndarray) -> Any:
    from pykeops.numpy import LazyTensor

    return ((LazyTensor(x[:, None, :]) - LazyTensor(y[None, :, :])) ** 2).sum(-1)


def clouds(d: int) -> Shapes:
    return lambda n: [(n, d), (n + 6, d)]


def clouds_and_signal(d: int) -> Shapes:
    return lambda n: [(n, d), (n + 6, d), (n + 6,)]


def gradients_of(f: Callable, argnums: tuple[int, ...]) -> Callable:
    return jax.grad(lambda *args: (f(*args) ** 2).sum(), argnums)
