"""A better order of evaluation changes the complexity."""

import jax.numpy as jnp
from jax import Array

from .terms import clouds_and_signal, gradients_of, sqdist_by_matmul
from .workload import Workload


def outer_matvec(x: Array, y: Array, v: Array) -> Array:
    return (x @ y.T) @ v


def outer_matvec_expert(x: Array, y: Array, v: Array) -> Array:
    return x @ (y.T @ v)


def sqdist_matvec_expert(x: Array, y: Array, v: Array) -> Array:
    return (x * x).sum(1) * v.sum() + (y * y).sum(1) @ v - 2 * x @ (y.T @ v)


ALGEBRA = {
    "outer_matvec": Workload(outer_matvec, lambda n: [(n, 1)] * 3, 16_000, outer_matvec_expert),
    "outer_matvec_grad": Workload(
        gradients_of(lambda x, y, v: jnp.outer(x, y) @ v, (0, 1, 2)),
        lambda n: [(n,)] * 3,
        16_000,
        gradients_of(lambda x, y, v: x * (y @ v), (0, 1, 2)),
        tolerance=1e-3,
    ),
    "matrix_chain": Workload(
        lambda a, b, c, v: a @ b @ c @ v,
        lambda n: [(n, n)] * 3 + [(n,)],
        2048,
        expert=lambda a, b, c, v: a @ (b @ (c @ v)),
    ),
    "lowrank_plus_diag": Workload(
        lambda d, u, w, v: (jnp.diag(d) + u @ w.T) @ v,
        lambda n: [(n,), (n, 16), (n, 16), (n,)],
        12_000,
        lambda d, u, w, v: d * v + u @ (w.T @ v),
    ),
    "trace_of_product": Workload(
        lambda a, b: jnp.trace(a @ b),
        lambda n: [(n, n)] * 2,
        2048,
        expert=lambda a, b: (a * b.T).sum(),
        tolerance=1e-3,
    ),
    "diag_of_sandwich": Workload(
        lambda a, s: jnp.diag(a @ s @ a.T),
        lambda n: [(n, 64), (64, 64)],
        12_000,
        lambda a, s: ((a @ s) * a).sum(1),
    ),
    "kron_matvec": Workload(
        lambda a, b, v: jnp.kron(a, b) @ v,
        lambda n: [(n, n), (n, n), (n * n,)],
        110,
        lambda a, b, v: (a @ v.reshape(len(a), len(b)) @ b.T).ravel(),
        small=13,
    ),
    "sqdist_matvec": Workload(
        lambda x, y, v: sqdist_by_matmul(x, y) @ v,
        clouds_and_signal(8),
        16_000,
        sqdist_matvec_expert,
        tolerance=1e-3,
    ),
    "linear_attention": Workload(
        lambda q, k, v: (q @ k.mT) @ v,
        lambda n: [(4, n, 64)] * 3,
        4096,
        lambda q, k, v: q @ (k.mT @ v),
    ),
}
