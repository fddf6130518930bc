"""Each solver as `run(sweeps, reads, seed)`, which gives one float64 energy for each read."""

import jax
import jax.numpy as jnp
import numpy as np

import jaxanneal as ja
from jaxanneal.interop.dimod import to_bqm
from jaxanneal.models.ising import in_spins
from jaxanneal.sweeps.ordering import ordering


def jaxanneal(model, devices=None):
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


def dwave(model, our_temperatures=False):
    from dwave.samplers import SimulatedAnnealingSampler

    bqm, sampler = to_bqm(model), SimulatedAnnealingSampler()
    if not our_temperatures:
        ends = sampler.sample(bqm, num_sweeps=1).info["beta_range"]  # found once, as ours is
        return lambda sweeps, reads, seed: sampler.sample(bqm, ends, reads, sweeps, seed=seed).record.energy
    hot, cold = map(float, ja.schedules.temperature_range(model))

    def run(sweeps, reads, seed):
        betas = np.r_[np.geomspace(1 / hot, 1 / cold, sweeps), np.full(5, 1e3 / cold)]  # it too ends with descent
        options = {"beta_schedule_type": "custom", "beta_schedule": betas, "num_reads": reads, "seed": seed}
        return sampler.sample(bqm, **options).record.energy

    return run


def bifurcation(model, mode="discrete", device="cpu"):
    """The simulated-bifurcation package. A step stands for a sweep."""
    import simulated_bifurcation
    import torch

    spins = in_spins(model)
    terms = [-spins.matrix() / 2, *([-spins.biases] if spins.biases.any() else [])]
    options = {"domain": "spin", "mode": mode, "device": device, "dtype": torch.float32}
    options |= {"best_only": False, "early_stopping": False, "verbose": False}
    matrix = spins.matrix()

    def run(sweeps, reads, seed):
        torch.manual_seed(seed)
        states = simulated_bifurcation.minimize(*terms, agents=reads, max_steps=sweeps, **options)[0].cpu().numpy()
        return spins.offset - np.sum(states * (states @ matrix / 2 + spins.biases), 1)

    return run


def thrml_gibbs(model, temperature, chains, sweeps):
    """THRML has no annealer, so this is its block Gibbs sampler at one temperature, as a call with no arguments."""
    import thrml
    from thrml.models import IsingEBM, IsingSamplingProgram, hinton_init

    nodes = [thrml.SpinNode() for _ in range(model.num_sites)]
    edges = [(nodes[i], nodes[j]) for i, j in model.graph.edges.tolist()]
    ebm = IsingEBM(nodes, edges, jnp.array(model.biases), jnp.array(model.couplings), jnp.array(1 / temperature))
    sites, colours, _ = ordering(model.graph)
    blocks = [thrml.Block([nodes[i] for i in sites[colours == colour]]) for colour in np.unique(colours)]
    program = IsingSamplingProgram(ebm, blocks, [])
    schedule = thrml.SamplingSchedule(sweeps, 1, 1)
    initial = hinton_init(jax.random.key(0), ebm, blocks, (chains,))
    run = jax.jit(jax.vmap(lambda key, state: thrml.sample_states(key, program, schedule, state, [], blocks)))
    keys = jax.random.split(jax.random.key(1), chains)
    return lambda: run(keys, initial)
