"""Labels on an image, beside THRML, graph cuts and dwave-samplers; and exact answers for networks."""

import numpy as np
from support import label_peers

from tables.timing import LIMIT, answers, first_and_warm, our_library, seconds, times

SWEEPS = 100


def our_sweeps(biases, edges, chains):
    ja = our_library()
    model = ja.potts(1.0, biases, graph=edges, levels=biases.shape[1])
    return lambda seed: np.shape(
        np.asarray(ja.sample(seed, model, 1.0, samples=1, burn_in=SWEEPS - 1, replicas=chains).values)
    )


def thrml_sweeps(biases, edges, chains):
    run = label_peers.thrml_sweeps(biases, edges, chains, SWEEPS)
    return lambda _: len(run())


def label_sweeps():
    from support.labels import GRID, noisy_costs

    yield ["Sampler", "Chains", "First, s", "Warm, s", "ns an update"]
    for name, build, chains in (
        ("`sample`", our_sweeps, 64),
        ("`sample`", our_sweeps, 256),
        ("THRML", thrml_sweeps, 64),
        ("THRML", thrml_sweeps, 256),
    ):
        found = answers(build, -noisy_costs(4, 0), GRID.edges, chains)
        yield [name, chains, *times(found), seconds(1e9 * found[1].seconds / (SWEEPS * chains * GRID.num_sites))]


def our_labels(costs, table, edges):
    ja = our_library()
    levels = len(table)
    if np.array_equal(table, 1 - np.eye(levels)):
        model = ja.potts(1.0, -costs, graph=edges, levels=levels)
    else:
        model = ja.potts(1.0, -costs, graph=edges, levels=levels, compatibility=-table)
    return lambda seed: ja.solve(seed, model, time_limit=LIMIT).best_state


def graph_cuts(costs, table, _, method):
    import maxflow.fastmin

    side = round(len(costs) ** 0.5)
    return lambda _: getattr(maxflow.fastmin, method)(costs.reshape(side, side, -1), table, 50).ravel()


def dwave_labels(costs, table, edges, penalty):
    return lambda _: label_peers.dwave_one_hot(costs, table, edges, penalty, LIMIT)


def label_energies():
    from support.labels import GRID, frustrated_terms, noisy_costs

    usual = {"`solve`": (our_labels,), "Alpha-expansion": (graph_cuts, "aexpansion_grid")}
    more = {"Alpha-beta swaps": (graph_cuts, "abswap_grid")}
    more |= {f"dwave-samplers, penalty {penalty}": (dwave_labels, penalty) for penalty in (3, 5, 8)}
    problems = {
        "Denoising, 16 labels": (noisy_costs(16, 3), 1 - np.eye(16), usual),
        "Frustrated, 4 labels": (*frustrated_terms(4), usual | more),
    }
    yield ["Problem", "Solver", "First, s", "Its energy", "Warm, s", "Its energy"]
    for name, (costs, table, solvers) in problems.items():
        for row, (solver, (build, *options)) in enumerate(solvers.items()):
            cells = []
            for taken, x in answers(build, costs, table, GRID.edges, *options, compiles=build is our_labels):
                energy = costs[np.arange(len(x)), x].sum() + table[tuple(x[GRID.edges.T])].sum()
                cells += [seconds(taken), f"{energy:,.1f}"]
            yield ["" if row else name, solver, *cells]


def our_marginals(name):
    from support.networks import load

    ja = our_library()
    model = load(name)
    return lambda _: np.asarray(ja.exact.moments(model).means)


def dwave_marginals(bqm):
    """Its answer says whether its order was narrow enough."""
    from dwave.samplers import TreeDecompositionSampler

    def answer(_):
        try:
            TreeDecompositionSampler().sample(bqm, num_reads=1, beta=1.0)
        except ValueError:
            return False
        return True

    return answer


def exact_marginals():
    from support.networks import NAMES, as_bqm, load, published

    yield ["Seconds", *first_and_warm("`exact.moments`", "dwave-samplers"), "Our largest error"]
    for name in NAMES:
        model = load(name)
        ours = answers(our_marginals, name, compiles=False)
        theirs = ["not binary pairs", ""]
        if (bqm := as_bqm(model)) is not None:
            found = answers(dwave_marginals, bqm, compiles=False)
            theirs = times(found) if found[0].value else ["too wide", ""]
        yield [name, *times(ours), *theirs, f"{abs(ours[0].value - published(name, model)[1]).max():.0e}"]


TABLES = label_sweeps, label_energies, exact_marginals
