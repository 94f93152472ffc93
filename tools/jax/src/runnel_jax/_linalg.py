"""Linear algebra, for which JAX has no lowering of its own, or only a slow one.

Its CPU lowerings write calls with LAPACK's names, and Runnel's library has those routines.
"""

from runnel_jax import _internals, _library

_PRIMITIVES = (
    "eig_p",
    "eigh_p",
    "geqp3_p",
    "geqrf_p",
    "hessenberg_p",
    "householder_product_p",
    "lu_p",
    "schur_p",
    "svd_p",
    "tridiagonal_p",
)


def register() -> None:
    _internals.lower_as_on_cpu(_library.PLATFORM, [f"lax.linalg:{name}" for name in _PRIMITIVES])
