"""Trains a small convolutional network to tell the direction of noisy stripes.

pip install flax optax
JAX_PLATFORMS=runnel,cpu python flax_training.py [STEPS]
"""

import sys
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import linen as nn
from jax import Array

CLASSES, SIDE, BATCH = 4, 16, 64


class Network(nn.Module):
    @nn.compact
    def __call__(self, images: Array) -> Array:
        x = nn.max_pool(nn.relu(nn.Conv(8, (3, 3))(images)), (2, 2), (2, 2))
        x = nn.relu(nn.Conv(16, (3, 3))(x)).mean((1, 2))
        logits: Array = nn.Dense(CLASSES)(nn.LayerNorm()(x))
        return logits


def stripes(key: Array) -> tuple[Array, Array]:
    keys = jax.random.split(key, 3)
    labels = jax.random.randint(keys[0], (BATCH,), 0, CLASSES)
    angles = (labels * jnp.pi / CLASSES)[:, None, None]
    rows, columns = jnp.indices((SIDE, SIDE))
    phases = jax.random.uniform(keys[1], (BATCH, 1, 1), maxval=2 * jnp.pi)
    images = jnp.sin(rows * jnp.cos(angles) + columns * jnp.sin(angles) + phases)
    return (images + jax.random.normal(keys[2], images.shape))[..., None], labels


def main(steps: int) -> None:
    network, optimiser = Network(), optax.adam(1e-2)

    def loss(parameters: Any, images: Array, labels: Array) -> tuple[Array, Array]:
        logits = jnp.asarray(network.apply(parameters, images))
        losses = optax.softmax_cross_entropy_with_integer_labels(logits, labels)
        return losses.mean(), (logits.argmax(-1) == labels).mean()

    @partial(jax.jit, donate_argnums=(0, 1))
    def train(parameters: Any, state: Any, key: Array) -> tuple[Any, Any, tuple[Array, Array]]:
        scores, gradient = jax.value_and_grad(loss, has_aux=True)(parameters, *stripes(key))
        updates, state = optimiser.update(gradient, state)
        return optax.apply_updates(parameters, updates), state, scores

    parameters = network.init(jax.random.key(0), jnp.zeros((1, SIDE, SIDE, 1)))
    state = optimiser.init(parameters)
    for step in range(steps + 1):
        parameters, state, (value, accuracy) = train(parameters, state, jax.random.key(step))
        if step % 20 == 0:
            print(f"step {step}: loss {value:.3f}, accuracy {accuracy:.0%}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200)
