"""Runs a function on Runnel and on JAX's CPU back end, and compares the results."""

import os
import subprocess
import sys
import textwrap

import jax
import jax.numpy as jnp
import numpy as np

# The error allowed in a result, as a share of its largest element, by the bits of its type.
TOLERANCES = {8: 0.13, 16: 2e-2, 32: 2e-5, 64: 1e-11}


def on(platform, function, *args):
    device = jax.devices(platform)[0]
    with jax.default_device(device):
        results = jax.jit(function)(*args)
    assert all(leaf.devices() == {device} for leaf in jax.tree.leaves(results))
    return jax.device_get(results)


def assert_same(found, expected, scale=1):
    """Integers must be equal. Floats may differ by `scale` times their type's tolerance."""
    assert jax.tree.structure(found) == jax.tree.structure(expected)
    for x, y in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        x, y = np.asarray(x), np.asarray(y)
        assert (x.dtype, x.shape) == (y.dtype, y.shape)
        if not jnp.issubdtype(y.dtype, jnp.inexact):
            np.testing.assert_array_equal(x, y)
            continue
        tolerance = scale * TOLERANCES[max(8, jnp.finfo(y.dtype).bits)]
        wide = np.complex128 if np.iscomplexobj(y) else np.float64
        x, y = x.astype(wide), y.astype(wide)
        largest = np.abs(y[np.isfinite(y)]).max(initial=0)
        np.testing.assert_allclose(x, y, rtol=0, atol=tolerance * largest)


def agrees(function, *args, scale=1):
    assert_same(on("runnel", function, *args), on("cpu", function, *args), scale)


def normal(*shape, dtype=np.float32, seed=0):
    rng = np.random.default_rng([seed, *shape])
    values = rng.standard_normal(shape)
    if np.issubdtype(dtype, np.complexfloating):
        values = values + 1j * rng.standard_normal(shape)
    return np.asarray(values).astype(dtype)


def uniform(low, high, *shape, dtype=np.float32, seed=0):
    return np.random.default_rng([seed, *shape]).uniform(low, high, shape).astype(dtype)


def python(script, *args, **environment):
    """Runs a script in a process of its own. A variable that is `None` is unset."""
    variables = {**os.environ, "XLA_FLAGS": None, **environment}
    return subprocess.run(
        [sys.executable, "-c", textwrap.dedent(script), *args],
        env={name: value for name, value in variables.items() if value is not None},
        capture_output=True,
        text=True,
        timeout=600,
    )


def output_of(script, *args, **environment):
    process = python(script, *args, **environment)
    assert process.returncode == 0, process.stderr
    return process.stdout.strip()
