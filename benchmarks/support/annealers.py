"""Our annealers as `run(sweeps, reads, seed)`, which gives one float64 energy for each read."""

import numpy as np

import jaxanneal as ja
from jaxanneal.interop.dimod import to_bqm


def anneal(model, devices=None):
    """As `anneal` on its defaults, with the tables and the temperature range found once."""
    kernel, exact = ja.metropolis(model), to_bqm(model)
    hot, cold = map(float, ja.schedules.temperature_range(kernel))

    def run(sweeps, reads, seed):
        schedule = ja.schedules.geometric(hot, cold, steps=sweeps)
        result = ja.anneal(seed, kernel, schedule, replicas=reads, descend=True, devices=devices)
        energies = np.asarray(result.energies, float)
        if abs(energies).max() > 2**20:  # float32 no longer tells the optimum from its neighbours
            close = energies <= energies.min() + 1e-5 * abs(energies.min())
            energies[close] = exact.energies(np.asarray(result.states)[close])
        return energies

    return run


def population(model):
    """A read is a whole search by a population of 256, since its replicas are not independent."""
    kernel, exact = ja.metropolis(model), to_bqm(model)
    hot, cold = map(float, ja.schedules.temperature_range(kernel))

    def run(sweeps, _, seed):
        schedule = ja.schedules.geometric(hot, cold, steps=sweeps)
        result = ja.population_anneal(seed, kernel, schedule, replicas=256, search=True, descend=True)
        return exact.energies(np.asarray(result.best_state)[None])

    return run
