"""THRML and dwave-samplers on the labels of a square image, given as arrays."""

import time

import numpy as np


def thrml_sweeps(biases, edges, chains, sweeps):
    """A call with no arguments that makes heat-bath sweeps of a Potts model with couplings of 1."""
    import jax
    import jax.numpy as jnp
    import thrml
    from thrml.models import CategoricalEBMFactor, CategoricalGibbsConditional

    size, levels = biases.shape
    nodes = [thrml.CategoricalNode() for _ in range(size)]

    def block(sites):
        return thrml.Block([nodes[site] for site in sites])

    parity = np.sum(np.divmod(np.arange(size), round(size**0.5)), 0) % 2
    blocks = [block(np.flatnonzero(parity == colour)) for colour in range(2)]
    factors = [
        CategoricalEBMFactor([block(ends) for ends in edges.T], jnp.tile(jnp.eye(levels), (len(edges), 1, 1))),
        CategoricalEBMFactor([block(range(size))], jnp.asarray(biases)),
    ]
    samplers = [CategoricalGibbsConditional(levels)] * 2
    program = thrml.FactorSamplingProgram(thrml.BlockGibbsSpec(blocks, []), samplers, factors, [])
    schedule = thrml.SamplingSchedule(sweeps, 1, 1)
    first = [jnp.zeros((chains, size // 2), jnp.uint8)] * 2
    run = jax.jit(jax.vmap(lambda key, state: thrml.sample_states(key, program, schedule, state, [], blocks)))
    return lambda: jax.block_until_ready(run(jax.random.split(jax.random.key(0), chains), first))


def dwave_one_hot(costs, table, edges, penalty, seconds):
    """The labels from one read that takes `seconds`, with a variable for each site and label.

    The penalty is on any number of a site's variables being on but one.
    """
    import dimod
    from dwave.samplers import SimulatedAnnealingSampler

    size, levels = costs.shape
    i, j = edges.T[:, :, None] * levels
    a, b = np.indices(table.shape).reshape(2, -1)
    sites = levels * np.arange(size)[:, None]
    c, d = np.triu_indices(levels, 1)
    pairs = [np.r_[(i + a).ravel(), (sites + c).ravel()], np.r_[(j + b).ravel(), (sites + d).ravel()]]
    values = np.r_[np.tile(table.ravel(), len(i)), np.full(size * len(c), 2 * penalty)]
    bqm = dimod.BQM.from_numpy_vectors(costs.ravel() - penalty, (*pairs, values), 0, "BINARY")

    def read(sweeps):
        return SimulatedAnnealingSampler().sample(bqm, (0.3, 10), num_sweeps=sweeps, seed=0).record.sample

    def time_of(sweeps):
        began = time.perf_counter()
        read(sweeps)
        return time.perf_counter() - began

    set_up = min(time_of(1), time_of(1))
    on = read(int(2000 * seconds / (time_of(2000) - set_up))).reshape(-1, levels)
    return np.where(on, costs - 1e3, costs).argmin(1)
