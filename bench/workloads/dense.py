"""Ordinary programs with nothing to rearrange, where XLA is at its best."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from .streaming import causal_attention
from .workload import Workload


def layer_norm(x: Array) -> Array:
    return (x - x.mean(-1, keepdims=True)) * lax.rsqrt(x.var(-1, keepdims=True) + 1e-5)


def mlp_loss(x: Array, w1: Array, w2: Array, w3: Array) -> Array:
    h = jax.nn.gelu(x @ w1 / 28)
    h = jnp.tanh(h @ w2 / 32)
    return -jax.nn.log_softmax(h @ w3 / 32)[:, 0].mean()


def transformer_block(x: Array, qkv: Array, out: Array, up: Array, down: Array) -> Array:
    n = len(x)
    q, k, v = (layer_norm(x) @ qkv / 23).reshape(n, 3, 8, 64).transpose(1, 2, 0, 3)
    x = x + causal_attention(q, k, v).transpose(1, 0, 2).reshape(n, 512) @ out / 23
    return x + jax.nn.gelu(layer_norm(x) @ up / 23) @ down / 45


def conv_net(x: Array, w1: Array, w2: Array) -> Array:
    for w in (w1, w2):
        x = lax.conv_general_dilated(
            x, w, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
        )
        x = lax.reduce_window(
            jax.nn.relu(x / 16), -jnp.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID"
        )
    return x


def heat_equation(u: Array) -> Array:
    def step(_: Array, u: Array) -> Array:
        around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
        return u.at[1:-1, 1:-1].add(0.2 * (around - 4 * u[1:-1, 1:-1]))

    return lax.fori_loop(0, 50, step, u)


def recurrent_scan(xs: Array, w: Array) -> Array:
    return lax.scan(lambda h, x: (jnp.tanh(h @ w / 8 + x),) * 2, xs[0], xs)[1]


DENSE = {
    "matmul": Workload(jnp.matmul, lambda n: [(n, n)] * 2, 2048),
    "mlp_grad": Workload(
        jax.value_and_grad(mlp_loss, (1, 2, 3)),
        lambda n: [(n, 784), (784, 1024), (1024, 1024), (1024, 10)],
        512,
    ),
    "transformer_block": Workload(
        transformer_block,
        lambda n: [(n, 512), (512, 1536), (512, 512), (512, 2048), (2048, 512)],
        512,
    ),
    "conv_net": Workload(
        conv_net,
        lambda n: [(n, 56, 56, 32), (3, 3, 32, 64), (3, 3, 64, 128)],
        16,
        small=3,
    ),
    "norm_gelu": Workload(lambda x: jax.nn.gelu(layer_norm(x)), lambda n: [(n, 1024)], 8192),
    "heat_equation": Workload(heat_equation, lambda n: [(n, n)], 1024),
    "recurrent_scan": Workload(recurrent_scan, lambda n: [(n, 32), (32, 32)], 50_000),
}
