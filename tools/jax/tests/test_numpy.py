"""jax.numpy and jax.nn."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from oracle import agrees, normal, uniform

X, Y, V = normal(7, 9), normal(7, 9, seed=1), normal(9)
CUBE = normal(3, 4, 5)
INTEGERS = uniform(-40, 40, 7, 9, dtype=np.int32)
COUNTS = uniform(1, 9, 7, 9, dtype=np.int32, seed=1)
HOLES = np.where(X > 1, np.nan, X)


def each(module, names):
    """One function that gives the result of every named one, so that all compile together."""
    return lambda *args: {name: getattr(module, name)(*args) for name in names.split()}


REAL = "abs cbrt ceil deg2rad floor isfinite isinf isnan negative rint sign signbit trunc i0"
ANALYTIC = """arccos arcsin arcsinh arctan arctanh cos cosh exp exp2 expm1 log log10 log1p log2
    reciprocal sin sinc sinh sqrt square tan tanh angle conj real imag"""
BINARY = """add subtract multiply divide arctan2 copysign floor_divide fmax fmin fmod heaviside
    hypot logaddexp logaddexp2 maximum minimum remainder equal less greater_equal isclose"""
REDUCTIONS = """sum prod mean var std min max argmin argmax any all ptp median cumsum cumprod sort
    argsort count_nonzero flip"""
NAN_REDUCTIONS = (
    "nansum nanprod nanmean nanvar nanmin nanmax nanargmax nancumsum nanmedian sort max"
)
ACTIVATIONS = """celu elu gelu hard_sigmoid hard_swish leaky_relu log_sigmoid log_softmax logsumexp
    mish relu relu6 selu sigmoid silu soft_sign softmax softplus standardize"""


@pytest.mark.parametrize("dtype", [np.float16, jnp.bfloat16, np.float32, np.float64])
def test_functions_of_floats(dtype):
    with jax.enable_x64(dtype is np.float64):
        agrees(each(jnp, REAL), (3 * X).astype(dtype))
        agrees(each(jnp, ANALYTIC), uniform(0.05, 0.95, 7, 9, dtype=dtype))
        agrees(each(jnp, BINARY), X.astype(dtype), uniform(1, 2, 9, dtype=dtype))


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_functions_of_complex_numbers(dtype):
    with jax.enable_x64(dtype is np.complex128):
        z, w = normal(7, 9, dtype=dtype), normal(9, dtype=dtype)
        agrees(each(jnp, ANALYTIC + " abs sign sort_complex cumsum prod"), z)
        agrees(each(jnp, "add multiply divide power dot equal"), z, w)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.int32, np.uint32, np.int64])
def test_functions_of_integers(dtype):
    names = """add subtract multiply floor_divide remainder bitwise_and bitwise_or bitwise_xor
        left_shift right_shift gcd lcm power maximum less"""
    with jax.enable_x64(dtype is np.int64):
        agrees(each(jnp, names), INTEGERS.astype(dtype), COUNTS.astype(dtype))
        agrees(
            each(jnp, "abs sign invert bitwise_count cumsum sort argmax"), INTEGERS.astype(dtype)
        )


@pytest.mark.parametrize("axis", [0, 1, None])
def test_reductions(axis):
    agrees(lambda x: each(jnp, REDUCTIONS)(x, axis), X)
    agrees(lambda x: each(jnp, NAN_REDUCTIONS)(x, axis), HOLES)


def test_activations_and_their_gradients():
    agrees(each(jax.nn, ACTIVATIONS), X)
    agrees(lambda x: jax.jvp(each(jax.nn, ACTIVATIONS), (x,), (Y,)), X)
    agrees(jax.grad(lambda x: sum((y * Y).sum() for y in each(jax.nn, ACTIVATIONS)(x).values())), X)


CASES = {
    "products": lambda x, y, v: (x @ y.T, x @ v, jnp.outer(v, v), jnp.kron(x, y), jnp.vdot(x, y)),
    "einsum": lambda x, y, v: jnp.einsum("ij,kj,j,abc->ikb", x, y, v, CUBE),
    "cross": lambda x, y, v: jnp.cross(x[:, :3], y[:, :3]),
    "joins": lambda x, y, v: (
        jnp.vstack([x, v]),
        jnp.stack([x, y], -1),
        jnp.block([[x, y], [y, x]]),
    ),
    "views": lambda x, y, v: (
        x.T,
        x[::-2, 1::3],
        x.reshape(3, -1),
        jnp.rot90(x),
        jnp.tile(v, (2, 3)),
    ),
    "triangles": lambda x, y, v: (jnp.tril(x), jnp.triu(x, 2), jnp.diag(v, 1), jnp.trace(x)),
    "roll": lambda x, y, v: (jnp.roll(x, 2, 1), jnp.roll(v, jnp.argmax(v)), jnp.repeat(x, 2, 0)),
    "pad": lambda x, y, v: [jnp.pad(x, (2, 3), m) for m in ("constant", "edge", "reflect", "wrap")],
    "index": lambda x, y, v: (
        v[COUNTS],
        x[COUNTS[:, 0] - 2, 1:],
        jnp.take_along_axis(x, COUNTS, 1),
    ),
    "out of bounds": lambda x, y, v: (v.at[INTEGERS].get(mode="fill"), v.at[INTEGERS].add(x)),
    "update": lambda x, y, v: (x.at[2].set(v), v.at[COUNTS].max(x), v.at[COUNTS[0]].mul(y[0])),
    "where": lambda x, y, v: (
        jnp.where(x > y, x, v),
        jnp.clip(x, -1, 1),
        jnp.nonzero(x > 1, size=20),
    ),
    "sets": lambda x, y, v: (
        jnp.unique(COUNTS, size=9, return_counts=True),
        jnp.isin(INTEGERS, COUNTS),
    ),
    "search": lambda x, y, v: (jnp.searchsorted(jnp.sort(v), x), jnp.interp(x, jnp.sort(v), v)),
    "orders": lambda x, y, v: (
        jnp.lexsort(COUNTS),
        jnp.partition(v, 3),
        jnp.quantile(x, 0.3, axis=1),
    ),
    "histograms": lambda x, y, v: (jnp.histogram(x, 6), jnp.bincount(COUNTS.ravel(), length=10)),
    "statistics": lambda x, y, v: (jnp.cov(x), jnp.corrcoef(x), jnp.average(x, 1, v**2)),
    "differences": lambda x, y, v: (
        jnp.diff(x, 2),
        jnp.gradient(x),
        jnp.trapezoid(x),
        jnp.unwrap(4 * x),
    ),
    "convolve": lambda x, y, v: [
        jnp.convolve(x.ravel(), v, mode) for mode in ("full", "same", "valid")
    ],
    "polynomials": lambda x, y, v: (jnp.polyval(v, x), jnp.polymul(v, v), jnp.vander(v, 4)),
    "ranges": lambda x, y, v: (
        jnp.linspace(v, 5, 4),
        jnp.arange(2, 30, 3),
        jnp.eye(3, 5),
        jnp.hanning(8),
    ),
    "bits": lambda x, y, v: (
        jnp.packbits(x > 0),
        x.view(np.uint8),
        jnp.frexp(x),
        jnp.nextafter(x, y),
    ),
    "empty": lambda x, y, v: (x[:0].sum(0), x[:, :0] @ y[:, :0].T, jnp.concatenate([v[:0], v])),
    "one_hot": lambda x, y, v: jax.nn.one_hot(COUNTS, 9) @ v,
    "segments": lambda x, y, v: jax.ops.segment_sum(x, COUNTS[:, 0], 9),
    "attention": lambda x, y, v: jax.nn.dot_product_attention(
        CUBE, CUBE * 2, -CUBE, is_causal=True
    ),
    "resize": lambda x, y, v: [
        jax.image.resize(x, (11, 5), m) for m in ("nearest", "linear", "cubic")
    ],
}


@pytest.mark.parametrize("name", CASES)
def test_array_functions(name):
    agrees(CASES[name], X, Y, V)


@pytest.mark.parametrize("x64", [False, True])
def test_fourier_transforms(x64):
    names = "fft ifft fft2 ifft2 fftn rfft irfft rfft2 irfftn hfft ihfft fftshift"
    with jax.enable_x64(x64):
        agrees(each(jnp.fft, names), normal(3, 10, 14, dtype=np.float64))
        agrees(jax.grad(lambda x: jnp.abs(jnp.fft.rfft(x)).sum()), normal(17, dtype=np.float64))


NARROW = "bool int2 uint2 int4 uint4 float4_e2m1fn float8_e3m4 float8_e4m3fn float8_e5m2 bfloat16"


@pytest.mark.parametrize("dtype", NARROW.split())
def test_narrow_types_go_in_and_out(dtype):
    values = np.array([0, 1, -1, -2, 1, 3]).astype(jnp.dtype(dtype))
    agrees(lambda x: (x[::-1], x.astype(np.float32), x.astype(np.int32).astype(dtype)), values)
