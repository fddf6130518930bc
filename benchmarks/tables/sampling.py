"""Cluster moves, ln Z beside hamon, and Metropolis-Hastings beside BlackJAX."""

import numpy as np

from tables.timing import answers, first_and_warm, our_library, seconds, times

CRITICAL = 2 / np.log(1 + 2**0.5)
SEEDS = 10


def torus(side):
    import jaxanneal as ja

    return ja.ising(1.0, graph=ja.graphs.lattice((side, side)))


def magnetisations(kernel, start, samples, thin):
    ja = our_library()
    kernel = getattr(ja, kernel)(torus(64))
    options = {"samples": samples, "thin": thin, "burn_in": 0, "start": start, "observe": ja.observables.magnetisation}
    return lambda seed: np.abs(ja.sample(seed, kernel, CRITICAL, **options).values)


def cluster_moves():
    import jaxanneal as ja

    start = np.asarray(ja.sample(1, ja.swendsen_wang(torus(64)), CRITICAL, samples=1, burn_in=100).final_states)
    yield ["Kernel", "Sweeps", "First, s", "Warm, s", "Autocorrelation time, sweeps", "Effective samples per second"]
    for kernel, samples, thin in ("swendsen_wang", 500, 2), ("gibbs", 400, 50):
        found = answers(magnetisations, kernel, start, samples, thin)
        estimate = ja.estimate(found[1].value)
        figures = thin * estimate.autocorrelation_time, estimate.ess / found[1].seconds
        yield [f"`{kernel}`", f"{samples * thin:,}", *times(found), *(seconds(float(each)) for each in figures)]


def our_log_z(steps):
    ja = our_library()
    model = torus(16)
    return lambda seed: float(ja.ais(seed, model, CRITICAL, steps=steps).log_z)


def hamon_log_z(rungs):
    from support.equilibrium import by_hamon

    run = by_hamon(torus(16), rungs, 320_000 // rungs)
    return lambda seed: float(run(seed))


def log_z():
    from support.equilibrium import kaufman_log_z

    methods = {f"`ais`, {steps:,} steps": (our_log_z, steps) for steps in (1000, 4000)}
    methods |= {f"hamon, {rungs} rungs": (hamon_log_z, rungs) for rungs in (16, 32, 64, 128)}
    yield ["Method", "First, s", "Warm, s", "Error in ln Z"]
    for name, arguments in methods.items():
        found = answers(*arguments, repeats=SEEDS - 1)
        errors = np.array([answer.value for answer in found]) - kaufman_log_z(16, 1 / CRITICAL)
        yield [name, *times(found), f"{np.sqrt(np.mean(errors**2)):.3f}"]


def our_walk(size, chains):
    ja = our_library()
    from support.hastings import SAMPLES, THIN, energy

    kernel = ja.hastings(energy, ja.random_walk(1.4 / size**0.5), np.zeros(size))
    options = {"samples": SAMPLES, "thin": THIN, "burn_in": 0, "replicas": chains}
    return lambda seed: ja.sample(seed, kernel, 1.0, **options).values.block_until_ready().shape


def blackjax_walk(size, chains):
    import jax
    from support.hastings import peer

    run = jax.jit(peer, static_argnums=(1, 2))
    return lambda seed: run(jax.random.key(seed), size, chains, 1.4 / size**0.5).block_until_ready().shape


def random_walks():
    yield ["Seconds", *first_and_warm("`hastings`", "BlackJAX")]
    for size, chains in (2, 1), (2, 1024), (100, 1), (100, 64):
        cells = [cell for build in (our_walk, blackjax_walk) for cell in times(answers(build, size, chains, repeats=3))]
        yield [f"{size} dimensions, {chains:,} {'chains' if chains > 1 else 'chain'}", *cells]


TABLES = cluster_moves, log_z, random_walks
