"""The time to a solved task: the deterministic Boltzmann machine against the stochastic one."""

import itertools

import jax
import numpy as np
import optax
from common import start, timed

import jaxanneal as ja

RUNS, STEPS, EVERY = 20, 1000, 5
KINDS = {
    "deterministic": ja.MeanField(),
    "stochastic": ja.Sampled(),
    "deterministic, one start": ja.MeanField(chains=1),
    "stochastic, one chain": ja.Sampled(chains=1, sweeps=50, samples=50),
}


def tasks():
    two, four, six = (np.array(list(itertools.product((0, 1), repeat=bits))) for bits in (2, 4, 6))
    yield "XOR", two, two.sum(1, keepdims=True) % 2, 4
    yield "4-bit parity", four, four.sum(1, keepdims=True) % 2, 12
    yield "6-bit symmetry", six, (six == six[:, ::-1]).all(1, keepdims=True), 6


def measure(x, y, hidden, statistics):
    """The number of runs solved, the median step at which they were, and the seconds per step."""
    judge = statistics if isinstance(statistics, ja.MeanField) else ja.Exact()

    def train(key, **options):
        machine = ja.boltzmann_machine(key, inputs=x.shape[1], outputs=1, hidden=hidden)
        return ja.fit(key, machine, (x, y), optax.adam(0.05), statistics=statistics, steps=STEPS, **options)

    def watch(key):
        def solved(machine):
            return ((ja.predict(key, machine, x, statistics=judge) > 0.5) == y).all()

        return train(key, observe=solved, record_every=EVERY).history.values

    keys = jax.random.split(jax.random.key(0), RUNS)
    solved = np.array(jax.lax.map(watch, keys))
    unwatched = jax.jit(lambda key: train(key, record_every=STEPS).machine)
    steps = np.median(np.where(solved.any(1), EVERY * (solved.argmax(1) + 1), np.inf))
    return solved.any(1).sum(), steps, timed(lambda: unwatched(keys[0]))[0] / STEPS


start()
for name, *task in tasks():
    for kind, statistics in KINDS.items():
        count, steps, seconds = measure(*task, statistics)
        print(f"{name:16}{kind:26}{count}/{RUNS} solved, median {steps:.0f} steps, {1e3 * steps * seconds:.1f} ms")
print("Peterson and Anderson (1987) report the deterministic machine 10 to 30 times faster.")
