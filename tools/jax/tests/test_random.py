"""jax.random gives the keys and bits that it gives on the CPU."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import random
from oracle import agrees

SHAPE = (5, 7)


@pytest.mark.parametrize("generator", ["threefry2x32", "rbg", "unsafe_rbg"])
def test_keys_and_bits_are_identical(generator):
    def draw(seed):
        key = random.key(seed, impl=generator)
        keys = random.split(random.fold_in(key, 3), 4)
        bits = [
            random.bits(keys[1], SHAPE, it) for it in (np.uint8, np.uint16, np.uint32, np.uint64)
        ]
        return random.key_data(keys), bits, jax.vmap(lambda key: random.bits(key, (3,)))(keys)

    with jax.enable_x64():
        agrees(draw, 2**40 + 7)


def test_uniform_numbers_are_identical():
    agrees(lambda seed: random.uniform(random.key(seed), (1000,)), 1, scale=0)


SAMPLERS = {
    "continuous": lambda key: [
        getattr(random, name)(key, SHAPE)
        for name in ("normal", "exponential", "gumbel", "laplace", "logistic", "maxwell")
    ],
    "discrete": lambda key: [
        random.randint(key, SHAPE, -5, 1000),
        random.bernoulli(key, 0.3, SHAPE),
        random.categorical(key, jnp.arange(4.0), shape=SHAPE),
        random.choice(key, 50, (9,), replace=False),
        random.permutation(key, 300),
    ],
    "truncated_normal": lambda key: random.truncated_normal(key, -1, 2, SHAPE),
    "gamma": lambda key: random.gamma(key, jnp.array([0.3, 1, 7]), (5, 3)),
    "gamma's gradient": lambda key: jax.grad(lambda a: random.gamma(key, a, SHAPE).sum())(2.0),
    "dirichlet": lambda key: random.dirichlet(key, jnp.arange(1.0, 4), (5,)),
    "poisson": lambda key: random.poisson(key, jnp.array([0.5, 4, 60]), (5, 3)),
    "binomial": lambda key: random.binomial(key, jnp.array([5, 200]), 0.4, (5, 2)),
    "multivariate_normal": lambda key: random.multivariate_normal(key, jnp.ones(3), jnp.eye(3) + 1),
    "orthogonal": lambda key: random.orthogonal(key, 4),
}


@pytest.mark.parametrize("name", SAMPLERS)
def test_samplers(name):
    agrees(lambda seed: SAMPLERS[name](random.key(seed)), 11)
