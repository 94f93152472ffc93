"""jax.scipy, beside its linear algebra."""

import jax
import jax.numpy as jnp
import jax.scipy.optimize
import numpy as np
import pytest
from jax.scipy import fft, ndimage, signal, sparse, special, stats
from jax.scipy.spatial.transform import Rotation
from oracle import agrees, normal, uniform

X, P, A = normal(5, 7), uniform(0.05, 0.95, 5, 7), uniform(1.2, 6, 5, 7, seed=1)

SPECIAL = {
    "erf erfc expit i0 i0e i1 i1e log_ndtr ndtr logsumexp softmax": (X,),
    "erfinv logit ndtri entr spence exp1": (P,),
    "digamma gamma gammaln factorial": (A,),
    "beta betaln gammainc gammaincc xlogy xlog1py rel_entr zeta poch": (A, 3 * P),
    "betainc hyp1f1": (A, A[::-1], P),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("names", SPECIAL)
def test_special_functions(names, dtype):
    def functions(*args):
        return {name: getattr(special, name)(*args) for name in names.split()}

    with jax.enable_x64(dtype is np.float64):
        agrees(functions, *(arg.astype(dtype) for arg in SPECIAL[names]))


CASES = {
    "polygamma": lambda x, p, a: special.polygamma(np.arange(7) % 3, a),
    "densities": lambda x, p, a: [
        stats.norm.logpdf(x, p, a),
        stats.t.logpdf(x, a),
        stats.beta.logpdf(p, a, 2),
        stats.gamma.cdf(a, 2),
        stats.poisson.logpmf(jnp.floor(a), p),
        stats.truncnorm.logpdf(p, -1, a),
        stats.multivariate_normal.logpdf(x, p[0], x.T @ x + jnp.eye(7)),
    ],
    "gaussian_kde": lambda x, p, a: stats.gaussian_kde(x[:2])(p[:2]),
    "ranks": lambda x, p, a: (stats.rankdata(jnp.floor(a)), stats.mode(jnp.floor(a))),
    "signals": lambda x, p, a: [
        signal.convolve2d(x, p[:3, :3], "same"),
        signal.fftconvolve(x, p),
        signal.welch(x.ravel(), nperseg=8),
    ],
    "cosine transforms": lambda x, p, a: (fft.dctn(x), fft.idct(x, norm="ortho")),
    "map_coordinates": lambda x, p, a: ndimage.map_coordinates(x, [4 * p, a], 1, "reflect"),
    "rotations": lambda x, p, a: Rotation.from_rotvec(x[:, :3]).as_matrix(),
    "iterative solvers": lambda x, p, a: [
        solve(x.T @ x + 5 * jnp.eye(7), p[0], tol=1e-7)[0]
        for solve in (sparse.linalg.cg, sparse.linalg.gmres, sparse.linalg.bicgstab)
    ],
}


@pytest.mark.parametrize("name", CASES)
def test_other_modules(name):
    agrees(CASES[name], X, P, A)


def test_minimize():
    def minimum(target):
        def distance(x):
            return ((x - target) ** 2 * A[0]).sum()

        return jax.scipy.optimize.minimize(distance, jnp.zeros(7), method="BFGS", tol=1e-13).x

    with jax.enable_x64():
        agrees(minimum, X[0].astype(np.float64))
