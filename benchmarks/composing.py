"""What a researcher builds from the public pieces, beside the nearest thing that is built in. All times are warm.

python benchmarks composing [fits] [rules] [algorithms]
"""

import functools
import itertools
import sys
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import optax
from common import data, finish, once, start, verdict
from support.density import digits, table

import jaxanneal as ja

SWEEPS, REPLICAS = 500, 64


def ratio(ours, theirs, repeats=5):
    """The least time of one call over that of another. They take turns, so that both meet one load."""
    seconds = np.min([[once(call)[0] for call in (ours, theirs)] for _ in range(repeats + 1)], 0)
    return seconds[0] / seconds[1]


def glass(couplings):
    graph = ja.graphs.lattice((32, 32))
    return ja.ising(couplings(np.random.default_rng(0), graph.num_edges), graph=graph)


def problems():
    return {
        "G1": ja.io.read(data("gset/G1")),
        "G11": ja.io.read(data("gset/G11")),
        "a Gaussian glass": glass(lambda random, count: random.normal(size=count)),
        "a Potts model": ja.potts(1.0, graph=ja.graphs.lattice((32, 32)), levels=4),
    }


def fits():
    rows, images = table("mushrooms.train"), digits()[:2000]
    xor = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    small, large, textbook = (
        ja.rbm(0, 112, 32),
        ja.rbm(0, 784, 200),
        ja.boltzmann_machine(0, inputs=2, outputs=1, hidden=4),
    )
    rates, keys = np.geomspace(1e-3, 1e-2, 8), jax.random.split(jax.random.key(0), 8)
    cases = {
        "XOR, rates": (lambda rate: ja.fit(0, textbook, xor, optax.adam(10 * rate)), rates),
        "112 x 32, rates": (lambda rate: ja.fit(0, small, rows, optax.adam(rate), steps=500), rates),
        "112 x 32, penalties": (
            lambda decay: ja.fit(0, small, rows, optax.adamw(0.01, weight_decay=decay), steps=500),
            rates,
        ),
        "112 x 32, seeds": (lambda key: ja.fit(key, small, rows, steps=300), keys),
        "784 x 200, seeds": (lambda key: ja.fit(key, large, images, steps=60), keys),
    }
    for name, (train, values) in cases.items():
        one, mapped = jax.jit(train), jax.jit(jax.vmap(train))
        found = ratio(lambda: mapped(values), lambda: [*map(one, values)], 1)  # noqa: B023
        verdict(f"eight mapped fits of {name} cost no more than a loop ({found:.2f})", found <= 1)


def own_metropolis(change, temperature):
    return jnp.exp(-change / temperature)


def tsallis(change, temperature):
    return jnp.maximum(1 + 0.3 * change / temperature, 1) ** (-1 / 0.3)


def rules():
    for name, model in problems().items():
        schedule = ja.schedules.automatic(model, sweeps=SWEEPS)
        calls = {
            "anneal": lambda kernel: ja.anneal(0, kernel, schedule),  # noqa: B023
            "sample": lambda kernel: ja.sample(0, kernel, schedule[SWEEPS // 2], samples=1, burn_in=SWEEPS),  # noqa: B023
        }
        built_in, own, other = (ja.metropolis(model, accept=rule) for rule in (None, own_metropolis, tsallis))
        for driver, call in calls.items():
            found = ratio(*(functools.partial(call, kernel) for kernel in (own, built_in)))
            verdict(f"{driver} on {name}, with your own Metropolis rule, at most 2 ({found:.2f})", found <= 2)
        found = ratio(*(functools.partial(calls["anneal"], kernel) for kernel in (other, built_in)))
        print(f"anneal on {name}, with Tsallis's rule: {found:.2f}")


def simulated_tempering(key, model, ladder, log_weights):
    """Marinari and Parisi's method: each replica walks on a ladder by itself."""
    kernel = ja.gibbs(model)

    def sweep(carry, key):
        state, rung = carry
        sweep_key, step_key, accept_key = jax.random.split(key, 3)
        state = kernel.step(sweep_key, state, ladder[rung])[0]
        new = jnp.clip(rung + jax.random.rademacher(step_key, rung.shape), 0, len(ladder) - 1)
        gain = (1 / ladder[rung] - 1 / ladder[new]) * state.energy + log_weights[new] - log_weights[rung]
        return (state, jnp.where(jax.random.exponential(accept_key, rung.shape) > -gain, new, rung)), state.energy

    first = kernel.init(key, REPLICAS), jnp.zeros(REPLICAS, int)
    return jax.lax.scan(sweep, first, jax.random.split(key, SWEEPS))[1]


def thermal_cycling(key, model, schedule):
    """Mobius's method: heat the best states a little, cool them, and keep whichever is better."""

    def cycle(best, key):
        run = ja.anneal(key, model, schedule, start=best[0])
        better = run.best_energies < best[1]
        return (jnp.where(better[:, None], run.best_states, best[0]), jnp.minimum(run.best_energies, best[1])), None

    first = jnp.ones((REPLICAS, model.size), jnp.int8), jnp.full(REPLICAS, jnp.inf)
    return jax.lax.scan(cycle, first, jax.random.split(key, SWEEPS // len(schedule)))[0]


def demons(key, model):
    """Creutz's method, as a sweep of one's own: each site has a demon, which pays for its flips."""
    graph = model.graph
    colours = graph.colours()
    order = np.argsort(colours, stable=True)
    neighbours = np.argsort(order)[graph.neighbours()[order]]
    weights = np.append(model.couplings, 0)[graph.incident_edges()[order]]
    blocks = [slice(*ends) for ends in itertools.pairwise([0, *np.cumsum(np.bincount(colours))])]

    def sweep(carry, _):
        spins, savings = carry
        for own in blocks:
            fields = sum(
                weight[:, None] * spins[other] for weight, other in zip(weights[own].T, neighbours[own].T, strict=True)
            )
            cost = 2 * spins[own] * fields
            flips = cost <= savings[own]
            spins = spins.at[own].set(jnp.where(flips, -spins[own], spins[own]))
            savings = savings.at[own].set(savings[own] - flips * cost)
        return (spins, savings), None

    shape = graph.num_sites, REPLICAS
    return jax.lax.scan(sweep, (jax.random.rademacher(key, shape, jnp.int8), jnp.ones(shape)), length=SWEEPS)[0]


def algorithms():
    key, one = jax.random.key(0), jax.devices()[:1]
    for name in "G11", "a Gaussian glass":
        model = problems()[name]
        schedule = ja.schedules.automatic(model, sweeps=SWEEPS)
        ladder = jnp.geomspace(1, 2, 8)
        pairs = {
            "simulated tempering, beside parallel_tempering on one device": (
                functools.partial(simulated_tempering, model=model, ladder=ladder, log_weights=jnp.zeros(8)),
                functools.partial(
                    ja.parallel_tempering,
                    key,
                    model,
                    ladder,
                    sweeps=SWEEPS,
                    burn_in=0,
                    thin=SWEEPS,
                    replicas=REPLICAS,
                    devices=one,
                ),
            ),
            "thermal cycling in tens of sweeps, beside anneal": (
                functools.partial(thermal_cycling, model=model, schedule=schedule[SWEEPS // 2 :: SWEEPS // 20]),
                functools.partial(ja.anneal, key, model, schedule),
            ),
            "Creutz's demons, beside sample on one device": (
                functools.partial(demons, model=model),
                functools.partial(ja.sample, key, model, 1.0, samples=1, burn_in=SWEEPS, devices=one),
            ),
        }
        for method, (own, built_in) in pairs.items():
            print(f"{name}, {method}: {ratio(functools.partial(jax.jit(own), key), built_in):.2f}", flush=True)


if __name__ == "__main__":
    start()
    warnings.filterwarnings("ignore", "the trained machine is worse")
    for part in fits, rules, algorithms:
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
    finish()
