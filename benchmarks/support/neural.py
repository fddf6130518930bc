"""A two-layer energy on 14 x 14 digits, and a sampler for it that is written directly in JAX."""

import gzip

import jax
import jax.numpy as jnp
import numpy as np
from common import data

import jaxanneal as ja

SIZE = 196
WIDTHS = 128, 64
CHAINS = 64


def digits():
    """9,000 rows to train on and 1,000 to hold out, from MNIST's test set."""
    pixels = np.frombuffer(gzip.decompress(data("mnist/t10k-images-idx3-ubyte.gz").read_bytes()), np.uint8, offset=16)
    rows = pixels.reshape(-1, 14, 2, 14, 2).mean((2, 4)).reshape(-1, SIZE) > 100
    return np.split(np.random.default_rng(0).permutation(rows), [9000])


def energy(parameters, x):
    hidden = x
    for weights, biases in parameters["layers"]:
        hidden = jax.nn.silu(hidden @ weights + biases)
    return hidden @ parameters["output"] - x @ parameters["pixels"]


def untrained(rates):
    random = np.random.default_rng(0)
    shapes = zip((SIZE, *WIDTHS), WIDTHS, strict=False)
    layers = [(random.normal(size=shape) / shape[0] ** 0.5, np.zeros(shape[1])) for shape in shapes]
    output = random.normal(size=WIDTHS[-1]) / WIDTHS[-1] ** 0.5
    return ja.energy_model(energy, {"layers": layers, "output": output, "pixels": np.log(rates / (1 - rates))}, SIZE)


@jax.jit(static_argnums=4)
def by_hand(key, model, x, step_size, steps):
    """The last states and the energies [steps, chains] of Zhang, Liu and Liu's sampler, as a researcher writes it."""

    def evaluate(x):
        energies, slopes = jax.vmap(jax.value_and_grad(model.energy_of))(x)
        return x, energies, slopes * (2 * x - 1) / 2 - 1 / (2 * step_size)

    def move(old, key):
        keys = jax.random.split(key)
        flips = jax.random.bernoulli(keys[0], jax.nn.sigmoid(old[2]))
        new = evaluate(jnp.where(flips, 1 - old[0], old[0]))
        forward, backward = (jax.nn.log_sigmoid(jnp.where(flips, each[2], -each[2])).sum(1) for each in (old, new))
        accepted = jnp.log(jax.random.uniform(keys[1], forward.shape)) < old[1] - new[1] + backward - forward
        kept = jax.tree.map(lambda a, b: jnp.where(accepted, a.T, b.T).T, new, old)
        return kept, kept[1]

    last, energies = jax.lax.scan(move, evaluate(x.astype(float)), jax.random.split(key, steps))
    return last[0] > 0, energies


def advancing(model, example, method):
    """`advance(turn, x)` for "discrete_langevin", for "hastings", or by hand if `method` is a step size."""
    if not isinstance(method, str):
        return lambda turn, x: by_hand(jax.random.key(turn), model, x > 0, method, 4000)
    if method == "hastings":
        kernel, samples = ja.hastings(model.state_energy, ja.flip(2), example), 50
    else:
        kernel, samples = ja.discrete_langevin(model), 4000

    def advance(turn, earlier):
        options = {"start": earlier, "burn_in": 0 if turn else samples, "observe": jnp.sum}
        drawn = ja.sample(None if turn else 2, kernel, 1.0, samples=samples, **options)
        return drawn, drawn.energies

    return advance
