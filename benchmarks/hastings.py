"""Time per step of `hastings` with a Gaussian random walk, beside BlackJAX on the same correlated Gaussian."""

import jax
import jax.numpy as jnp
from common import finish, start, timed, verdict

import jaxanneal as ja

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


def compare(size, chains):
    key, scale = jax.random.key(0), 1.4 / size**0.5
    kernel, compiled = ja.hastings(energy, ja.random_walk(scale), jnp.zeros(size)), jax.jit(peer, static_argnums=(1, 2))
    options = {"samples": SAMPLES, "thin": THIN, "burn_in": 0, "replicas": chains}
    runs = {
        "jaxanneal": lambda: ja.sample(key, kernel, 1.0, **options).values,
        "on one device": lambda: ja.sample(key, kernel, 1.0, devices=jax.devices()[:1], **options).values,
        "BlackJAX": lambda: compiled(key, size, chains, scale),
    }
    costs = {name: timed(run, 5)[0] / (SAMPLES * THIN * chains) * 1e9 for name, run in runs.items()}
    print(f"{size} dimensions, {chains} chains, ns per step:", ", ".join(f"{k} {v:.0f}" for k, v in costs.items()))
    return costs["jaxanneal"] / costs["BlackJAX"]


if __name__ == "__main__":
    start()
    ratios = [compare(size, chains) for size in (2, 100) for chains in (1, 64, 1024)]
    verdict("no more time per step than BlackJAX", max(ratios) <= 1)
    finish()
