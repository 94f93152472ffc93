"""Programs that are hard to compile for their length or their constants, as StableHLO text."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

WIDTH = 32
WEIGHT_COLUMNS = 1000


def _text(function: Callable, *arguments: object) -> str:
    return jax.jit(function).lower(*arguments).as_text()


def _floats(*shape: int) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, jnp.float32)


def _unrolled(step: Callable[..., Array], steps: int, *arguments: object) -> str:
    """`step` takes its number, the state, which is the first argument, and the other arguments."""

    def loop(state: Array, *rest: Array) -> Array:
        for number in range(steps):
            state = step(number, state, *rest)
        return state

    return _text(loop, *arguments)


def arithmetic(ops: int) -> str:
    def step(i: int, x: Array, y: Array) -> Array:
        return jnp.abs(x * y - (1 + i / 7))

    return _unrolled(step, ops // 5, _floats(1000), _floats(1000))


def functions(ops: int) -> str:
    return _unrolled(lambda i, x: jnp.tanh(jnp.sin(x) + i / 7), ops // 5, _floats(1000))


def linear(ops: int) -> str:
    def step(i: int, x: Array, a: Array) -> Array:
        return x + (0.01 + i / 1e6) * (a @ x)

    return _unrolled(step, ops // 5, _floats(WIDTH), _floats(WIDTH, WIDTH))


def recurrent(ops: int) -> str:
    def step(i: int, h: Array, w: Array, u: Array, xs: Array) -> Array:
        return jnp.tanh(h @ w + xs[i] @ u)

    steps, weights = ops // 6, _floats(WIDTH, WIDTH)
    return _unrolled(step, steps, _floats(8, WIDTH), weights, weights, _floats(steps, 8, WIDTH))


def gradient(ops: int) -> str:
    def loss(layers: list[tuple[Array, Array]], x: Array) -> Array:
        for weights, bias in layers:
            x = jnp.tanh(x @ weights + bias)
        return jnp.sum(x * x)

    layers = [(_floats(WIDTH, WIDTH), _floats(WIDTH))] * (ops // 20)
    return _text(jax.grad(loss), layers, _floats(16, WIDTH))


def outputs(ops: int) -> str:
    return _text(lambda x: [jnp.sum(x * (i + 2)) for i in range(ops // 5)], _floats(1000))


def updates(ops: int) -> str:
    def step(i: int, table: Array, row: Array) -> Array:
        return lax.dynamic_update_slice(table, table[i][None] * row, (i + 1, 0))

    return _unrolled(step, ops // 8, _floats(ops // 8 + 1, WIDTH), _floats(1, WIDTH))


def views(ops: int) -> str:
    return _unrolled(lambda _, x: x.T.reshape(x.shape), ops // 2, _floats(6, 35))


def calls(ops: int) -> str:
    def step(i: int, x: Array) -> Array:
        return jax.jit(lambda x: jnp.maximum(x * x, i))(x)

    return _unrolled(step, ops // 5, _floats(1000))


def attention(ops: int) -> str:
    def step(i: int, x: Array, w: Array) -> Array:
        return x + jax.nn.softmax((x @ w) @ x.T) @ x

    return _unrolled(step, ops // 18, _floats(4096, 64), _floats(64, 64))


def activations(ops: int) -> str:
    def step(i: int, x: Array, w: Array) -> Array:
        y = jnp.tanh(x @ w)
        return y - y.max(1, keepdims=True)

    return _unrolled(step, ops // 7, _floats(65536, 64), _floats(64, 64))


def tables(ops: int) -> str:
    def step(i: int, x: Array) -> Array:
        return x.cumsum(0).cumsum(1) * (0.5 + i / 1e4)

    return _unrolled(step, ops // 5, _floats(2048, 2048))


def _weights(spell: Callable[[np.ndarray], tuple[str, str]], size: int) -> str:
    """A constant matrix times a vector. `spell` gives the attribute, and what ends the file."""
    rows = size // 4 // WEIGHT_COLUMNS
    attribute, ending = spell(np.random.default_rng(0).standard_normal((rows, WEIGHT_COLUMNS), "f"))
    w, x, y = (f"tensor<{it}xf32>" for it in [f"{rows}x{WEIGHT_COLUMNS}", WEIGHT_COLUMNS, rows])
    return f"""func.func @main(%x: {x}) -> {y} {{
  %w = stablehlo.constant {attribute} : {w}
  %y = stablehlo.dot_general %w, %x, contracting_dims = [1] x [0] : ({w}, {x}) -> {y}
  return %y : {y}
}}
{ending}"""


def _hexadecimal(data: np.ndarray) -> tuple[str, str]:
    return f'dense<"0x{data.tobytes().hex().upper()}">', ""


def _decimal(data: np.ndarray) -> tuple[str, str]:
    row = "[" + ", ".join(["%.6e"] * WEIGHT_COLUMNS) + "]"
    return f"dense<[{', '.join(row % tuple(it.tolist()) for it in data)}]>", ""


def _resource(data: np.ndarray) -> tuple[str, str]:
    blob = f'"0x04000000{data.tobytes().hex().upper()}"'
    return "dense_resource<w>", f"{{-# dialect_resources: {{ builtin: {{ w: {blob} }} }} #-}}"


# Each takes about the number of its ops.
LONG: dict[str, Callable[[int], str]] = {
    it.__name__: it
    for it in [
        arithmetic,
        functions,
        linear,
        recurrent,
        gradient,
        outputs,
        updates,
        views,
        calls,
        attention,
        activations,
        tables,
    ]
}

# Each takes the bytes of its constant.
HEAVY: dict[str, Callable[[int], str]] = {
    "hexadecimal": partial(_weights, _hexadecimal),
    "decimal": partial(_weights, _decimal),
    "resource": partial(_weights, _resource),
}
