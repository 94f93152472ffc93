"""An N x M matrix has to be computed, but never stored."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from scipy.spatial import KDTree

from .terms import (
    Pair,
    by_rows,
    clouds,
    clouds_and_signal,
    gradients_of,
    lazy_sqdist,
    sqdist,
    sqdist_by_matmul,
    sqdist_to,
)
from .workload import Workload


def gauss_matvec(x: Array, y: Array, v: Array, scale: Array | float = 1.0) -> Array:
    return jnp.exp(-sqdist(x, y) / scale) @ v


def gauss_matvec_expert(x: Array, y: Array, v: Array, scale: Array | float = 1.0) -> Array:
    columns = y.T
    return by_rows(lambda p: (jnp.exp(-sqdist_to(p, columns) / scale) * v).sum(), x)


def matern(d2: Any, sqrt: Callable = jnp.sqrt, exp: Callable = jnp.exp) -> Any:
    r = sqrt(5 * d2)
    return (1 + r + r * r / 3) * exp(-r)


def gauss_loss(matvec: Callable) -> Callable:
    def loss(x: Array, y: Array, v: Array, log_scale: Array) -> Array:
        return (matvec(x, y, v, jnp.exp(log_scale)) ** 2).sum()

    return jax.value_and_grad(loss, (0, 3))


def nbody(x: Array, log_mass: Array) -> Array:
    delta = x[None, :, :] - x[:, None, :]
    pull = jnp.exp(log_mass) * ((delta**2).sum(-1) + 1e-2) ** -1.5
    return (delta * pull[:, :, None]).sum(1)


def nbody_expert(x: Array, log_mass: Array) -> Array:
    columns, mass = x.T, jnp.exp(log_mass)

    def force(p: Array) -> Array:
        pull = mass * lax.rsqrt(sqdist_to(p, columns) + 1e-2) ** 3
        return ((columns - p[:, None]) * pull).sum(1)

    return by_rows(force, x)


def knn_by_tree(x: np.ndarray, y: np.ndarray) -> list[np.ndarray]:
    distances, indices = KDTree(y).query(x, 10)
    return [-(distances**2), indices]


def chamfer(x: Array, y: Array) -> Array:
    d2 = sqdist(x, y)
    return d2.min(0).mean() + d2.min(1).mean()


def chamfer_expert(x: Array, y: Array) -> Array:
    def one_way(a: Array, columns: Array) -> Array:
        return by_rows(lambda p: sqdist_to(p, columns).min(), a).mean()

    return one_way(x, y.T) + one_way(y, x.T)


def sinkhorn_steps(softmin_rows: Callable, softmin_columns: Callable, x: Array, y: Array) -> Pair:
    def step(_: Array, potentials: Pair) -> Pair:
        f = softmin_rows(potentials[1]) + jnp.log(len(y))
        return f, softmin_columns(f) + jnp.log(len(x))

    return lax.fori_loop(0, 5, step, (jnp.zeros_like(x[:, 0]), jnp.zeros_like(y[:, 0])))


def sinkhorn(x: Array, y: Array) -> Pair:
    cost = sqdist(x, y) / 0.5
    return sinkhorn_steps(
        lambda g: -jax.nn.logsumexp(g[None, :] - cost, 1),
        lambda f: -jax.nn.logsumexp(f[:, None] - cost, 0),
        x,
        y,
    )


def sinkhorn_expert(x: Array, y: Array) -> Pair:
    def softmin(a: Array, columns: Array) -> Callable:
        return lambda h: by_rows(lambda p: -jax.nn.logsumexp(h - sqdist_to(p, columns) / 0.5), a)

    return sinkhorn_steps(softmin(x, y.T), softmin(y, x.T), x, y)


def conjugate_gradients(matvec: Callable, b: Array) -> Array:
    return jax.scipy.sparse.linalg.cg(matvec, b, tol=0.0, maxiter=5)[0]


def gp_solve(x: Array, b: Array) -> Array:
    k = jnp.exp(-sqdist(x, x)) + len(x) / 100 * jnp.eye(len(x), dtype=x.dtype)
    return conjugate_gradients(lambda v: k @ v, b)


def gp_solve_expert(x: Array, b: Array) -> Array:
    return conjugate_gradients(lambda v: gauss_matvec_expert(x, x, v) + len(x) / 100 * v, b)


def sparse_gp_statistics(x: Array, z: Array, t: Array) -> Pair:
    k = jnp.exp(-sqdist_by_matmul(z, x) / 16)
    return k @ k.T, k @ t


def sparse_gp_statistics_expert(x: Array, z: Array, t: Array) -> Pair:
    chunk = 2000

    def add(total: Pair, part: Pair) -> tuple[Pair, None]:
        return jax.tree.map(jnp.add, total, sparse_gp_statistics(part[0], z, part[1])), None

    whole = len(x) // chunk * chunk
    rest = sparse_gp_statistics(x[whole:], z, t[whole:])
    parts = x[:whole].reshape(-1, chunk, x.shape[1]), t[:whole].reshape(-1, chunk)
    return lax.scan(add, rest, parts)[0]


def causal_attention(q: Array, k: Array, v: Array) -> Array:
    n = q.shape[1]
    scores = jnp.where(jnp.tril(jnp.ones((n, n), bool)), q @ k.mT / 8, -jnp.inf)
    return jax.nn.softmax(scores) @ v


def causal_attention_expert(q: Array, k: Array, v: Array) -> Array:
    position = jnp.arange(q.shape[1])

    def head(qkv: tuple[Array, Array, Array]) -> Array:
        def row(query: Array, i: Array) -> Array:
            return jax.nn.softmax(jnp.where(position <= i, qkv[1] @ query / 8, -jnp.inf)) @ qkv[2]

        return by_rows(row, qkv[0], position, batch=256)

    return lax.map(head, (q, k, v))


def cross_entropy(h: Array, w: Array) -> Array:
    labels = jnp.arange(len(h)) * 7 % len(w)
    log_p = jax.nn.log_softmax(h @ w.T / 16)
    return -jnp.take_along_axis(log_p, labels[:, None], 1).mean()


def cross_entropy_expert(h: Array, w: Array) -> Array:
    labels = jnp.arange(len(h)) * 7 % len(w)
    return by_rows(lambda r, i: -jax.nn.log_softmax(w @ r / 16)[i], h, labels, batch=256).mean()


STREAMING = {
    "gauss_matvec": Workload(
        gauss_matvec,
        clouds_and_signal(3),
        16_000,
        gauss_matvec_expert,
        lambda x, y, v: ((-lazy_sqdist(x, y)).exp() @ v[:, None])[:, 0],
    ),
    "matern_matvec_f64": Workload(
        lambda x, y, v: matern(sqdist(x, y)) @ v,
        clouds_and_signal(3),
        10_000,
        lambda x, y, v: by_rows(lambda p: (matern(sqdist_to(p, y.T)) * v).sum(), x),
        lambda x, y, v: (
            matern(lazy_sqdist(x, y), lambda t: t.sqrt(), lambda t: t.exp()) @ v[:, None]
        )[:, 0],
        dtype="float64",
        tolerance=1e-11,
    ),
    "gauss_matvec_d64": Workload(
        lambda x, y, v: jnp.exp(-sqdist_by_matmul(x, y) / 64) @ v,
        clouds_and_signal(64),
        16_000,
        lambda x, y, v: by_rows(
            lambda p: jnp.exp(-sqdist_by_matmul(p[None], y)[0] / 64) @ v, x, batch=256
        ),
        lambda x, y, v: ((-lazy_sqdist(x, y) / 64).exp() @ v[:, None])[:, 0],
    ),
    "gauss_loss_grad": Workload(
        gauss_loss(gauss_matvec),
        lambda n: [*clouds_and_signal(3)(n), ()],
        10_000,
        gauss_loss(gauss_matvec_expert),
        tolerance=1e-3,
    ),
    "nbody": Workload(nbody, lambda n: [(n, 3), (n,)], 10_000, nbody_expert),
    "nearest": Workload(
        lambda x, y: sqdist(x, y).argmin(1).astype("int32"),
        clouds(3),
        16_000,
        lambda x, y: by_rows(lambda p: sqdist_to(p, y.T).argmin().astype("int32"), x),
        lambda x, y: lazy_sqdist(x, y).argmin(1)[:, 0],
    ),
    "knn": Workload(
        lambda x, y: tuple(lax.top_k(-sqdist(x, y), 10)),
        clouds(3),
        16_000,
        lambda x, y: by_rows(lambda p: tuple(lax.top_k(-sqdist_to(p, y.T), 10)), x),
        lambda x, y: (lambda d2, i: (-d2, i))(*lazy_sqdist(x, y).Kmin_argKmin(10, 1)),
        reference=knn_by_tree,
    ),
    "chamfer": Workload(
        chamfer,
        clouds(3),
        16_000,
        chamfer_expert,
        lambda x, y: lazy_sqdist(x, y).min(0).mean() + lazy_sqdist(x, y).min(1).mean(),
    ),
    "sinkhorn": Workload(sinkhorn, clouds(3), 8000, sinkhorn_expert),
    "gp_solve": Workload(
        gp_solve,
        lambda n: [(n, 3), (n,)],
        10_000,
        gp_solve_expert,
        tolerance=2e-3,
    ),
    "sparse_gp_statistics": Workload(
        sparse_gp_statistics,
        lambda n: [(n, 8), (512, 8), (n,)],
        100_000,
        sparse_gp_statistics_expert,
    ),
    "causal_attention": Workload(
        causal_attention,
        lambda n: [(4, n, 64)] * 3,
        4096,
        causal_attention_expert,
    ),
    "causal_attention_grad": Workload(
        gradients_of(causal_attention, (0, 1, 2)),
        lambda n: [(4, n, 64)] * 3,
        2048,
        gradients_of(causal_attention_expert, (0, 1, 2)),
    ),
    "cross_entropy_grad": Workload(
        jax.value_and_grad(cross_entropy, (0, 1)),
        lambda n: [(n, 128), (8 * n, 128)],
        2048,
        jax.value_and_grad(cross_entropy_expert, (0, 1)),
    ),
}
