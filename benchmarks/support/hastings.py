"""A correlated Gaussian, and BlackJAX's random walk on it."""

import jax
import jax.numpy as jnp

SAMPLES, THIN = 200, 50


def energy(x):
    return (jnp.sum(x**2) + jnp.sum(jnp.diff(x) ** 2)) / 2


def peer(key, size, chains, scale):
    import blackjax  # importing it starts JAX, so that must follow configure_cpu

    walk = blackjax.additive_step_random_walk.normal_random_walk(lambda x: -energy(x), scale)

    def record(state, keys):
        state = jax.lax.scan(lambda state, key: (walk.step(key, state)[0], None), state, keys)[0]
        return state, state.position

    def chain(key):
        return jax.lax.scan(record, walk.init(jnp.zeros(size)), jax.random.split(key, (SAMPLES, THIN)))[1]

    return jax.vmap(chain)(jax.random.split(key, chains))
