"""CP-SAT and dwave-samplers on a model of clauses or constraints. Building their models is not timed."""

import os
import time

import numpy as np

CORES = len(os.sched_getaffinity(0))


def plain(model):
    """The size; terms (coefficient, sites, signs), with -1 for a factor 1 - x; rows (sites, values, lower, upper)."""

    def split(rows):
        ends = np.cumsum(rows.lengths)[:-1]
        return [part.tolist() for part in np.split(rows.sites, ends)], [
            part.tolist() for part in np.split(rows.values, ends)
        ]

    objective, limits = getattr(model, "objective", model), getattr(model, "limits", None)
    rows = [] if limits is None else zip(*split(limits.rows), limits.lower.tolist(), limits.upper.tolist(), strict=True)
    return model.size, list(zip(objective.coefficients.tolist(), *split(objective.terms), strict=True)), list(rows)


def cp_sat(problem, seconds):
    """With 8 workers. A product is a variable that is tied to its factors only in the direction that matters."""
    from ortools.sat.python import cp_model

    (size, terms, rows), model, costs = problem, cp_model.CpModel(), []
    x = [model.new_bool_var("") for _ in range(size)]
    for coefficient, sites, signs in terms:
        factors = [x[site] if sign > 0 else ~x[site] for site, sign in zip(sites, signs, strict=True)]
        product = factors[0] if len(factors) == 1 else model.new_bool_var("")
        if len(factors) > 1 and coefficient > 0:
            model.add_bool_or([product, *(~factor for factor in factors)])
        elif len(factors) > 1:
            model.add_bool_and(factors).only_enforce_if(product)
        costs.append((int(coefficient) if coefficient % 1 == 0 else coefficient) * product)
    for sites, values, lower, upper in rows:
        assert not np.mod(values, 1).any()
        load = sum(int(value) * x[site] for site, value in zip(sites, values, strict=True))
        model.add_linear_constraint(load, int(np.ceil(max(lower, -1e15))), int(np.floor(min(upper, 1e15))))
    model.minimize(sum(costs))
    solver = cp_model.CpSolver()
    solver.parameters.num_workers, solver.parameters.max_time_in_seconds = 8, seconds
    return [*map(solver.value, x)] if solver.solve(model) in (cp_model.OPTIMAL, cp_model.FEASIBLE) else None


def dwave(problem, seconds, seed):
    """The best feasible read on one core, by `cqm_to_bqm` and its own penalty. `make_quadratic` reduces the degree."""
    import dimod
    from dwave.samplers import SimulatedAnnealingSampler

    (size, terms, rows), products, cqm = problem, {}, dimod.CQM()
    for coefficient, sites, signs in terms:
        expanded = {(): coefficient}
        for site, sign in zip(sites, signs, strict=True):
            expanded = {(*term, site): sign * c for term, c in expanded.items()} | (expanded if sign < 0 else {})
        for term, c in expanded.items():
            products[term] = products.get(term, 0) + c
    cqm.add_variables("BINARY", range(size))
    strength = 2 * max([abs(c) for term, c in products.items() if len(term) > 2], default=1)
    cqm.set_objective(dimod.make_quadratic(products, strength, "BINARY"))
    for sites, values, lower, upper in rows:
        for sense, bound in [("==", lower)] if lower == upper else [(">=", lower), ("<=", upper)]:
            if np.isfinite(bound):
                cqm.add_constraint_from_iterable(zip(sites, values, strict=True), sense, bound)
    bqm, deadline = dimod.cqm_to_bqm(cqm)[0], time.perf_counter() + seconds
    sampler, reads = SimulatedAnnealingSampler(), []
    while time.perf_counter() < deadline:  # its default of 1,000 sweeps, and ten times that, in turn
        late = lambda: time.perf_counter() > deadline  # noqa: E731
        options = {"num_reads": 4, "num_sweeps": 10_000} if len(reads) % 2 else {"num_reads": 40}
        found = sampler.sample(bqm, seed=1000 * len(reads) + seed, interrupt_function=late, **options)
        reads.append(found.record.sample[:, [found.variables.index(site) for site in range(size)]])
    states = np.concatenate(reads).astype(float)
    for sites, values, lower, upper in rows:
        states = states[(lower <= (loads := states[:, sites] @ values)) & (loads <= upper)]
    energies = sum(c * states[:, list(term)].prod(1) for term, c in products.items())
    return states[np.argmin(energies)].astype(int).tolist() if len(states) else None
