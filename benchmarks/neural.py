"""A two-layer energy on 14 x 14 digits: its likelihood beside an RBM's, and three ways to sample it.

The energy trains with the defaults of `fit`. The RBM gets the same time. Effective samples are those of the energy.
"""

import functools
import gzip

import jax
import jax.numpy as jnp
import numpy as np
from common import data, finish, once, start, verdict

import jaxanneal as ja

SIZE = 196
WIDTHS = 128, 64
CHAINS = 64
SECONDS = 10  # for each sampler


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


def samples_per_second(name, advance, x):
    """`advance(turn, x)` gives the next x and some energies. The first call compiles, and is left out."""
    first, (x, _) = once(lambda: advance(0, x))
    seconds = 0
    energies = []
    while seconds < SECONDS:
        spent, (x, more) = once(functools.partial(advance, len(energies) + 1, x))
        seconds += spent
        energies.append(more)
    ess = float(ja.estimate(np.concatenate(energies)).ess)
    print(f"| {name} | {ess / seconds:,.0f} | {ess:,.0f} in {seconds:.0f} s | first call {first:.1f} s |", flush=True)
    return ess / seconds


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


def compare_samplers(model):
    x = ja.generate(1, model, CHAINS)

    def rate(method):
        return samples_per_second(method, advancing(model, x[0], method), x)

    default = rate("discrete_langevin")
    single = rate("hastings")
    best = max(map(rate, (0.2, 0.3, 0.45)))
    verdict(f"10 times the effective samples of hastings with flip ({default / single:.1f})", default >= 10 * single)
    verdict(f"no fewer than by hand at its best step size ({default / best:.2f})", default >= best)


if __name__ == "__main__":
    start()
    train, held_out = digits()
    rates = (train.sum(0) + 0.5) / (len(train) + 1)
    independent = np.log(np.where(held_out, rates, 1 - rates)).sum(1).mean()
    seconds, result = once(lambda: ja.fit(0, untrained(rates), train))
    found = ja.estimate_log_likelihood(1, result.model, held_out)
    print(f"independent pixels {independent:.1f}; the energy {found} after {seconds:.0f} s", flush=True)
    verdict("trained in 2 minutes", seconds <= 120)
    verdict("15 nats above independent pixels", found.log_likelihood >= independent + 15 and found.ess > 0.05 * 256)
    compare_samplers(result.model)
    rbm = ja.fit(0, ja.rbm(0, SIZE, 200), train, steps=2000, batch_size=128)
    each = once(lambda: ja.fit(None, rbm, train, steps=2000, batch_size=128))[0] / 2000
    spent, rbm = once(lambda: ja.fit(0, ja.rbm(0, SIZE, 200), train, steps=int(seconds / each), batch_size=128))
    print(f"an RBM of 200 hidden units {ja.estimate_log_likelihood(1, rbm.machine, held_out)} after {spent:.0f} s")
    finish()
