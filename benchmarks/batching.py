"""The cost per update of a `vmap` over 16 schedules or 16 sets of couplings, beside one plain run."""

import jax
import numpy as np
from common import data, finish, once, start, verdict

import jaxanneal as ja

BATCH, SWEEPS = 16, 500


def ratios(name):
    model, scales = ja.io.read(data(f"gset/{name}")), np.linspace(0.8, 1.2, BATCH)[:, None]
    schedule = ja.schedules.automatic(model, steps=SWEEPS)
    signs = np.random.default_rng(0).choice([-1, 1], (BATCH, model.graph.num_edges))

    def run(couplings, schedule):
        return ja.anneal(0, ja.ising(couplings, graph=model.graph), schedule).energies

    by_schedule, by_couplings = jax.jit(jax.vmap(run, (None, 0))), jax.jit(jax.vmap(run, (0, None)))
    calls = [
        lambda: [run(model.couplings, schedule) for _ in range(BATCH)],
        lambda: by_schedule(model.couplings, scales * schedule),
        lambda: by_couplings(signs * model.couplings, schedule),
    ]
    seconds = np.min([[once(call)[0] for call in calls] for _ in range(5)], 0)  # in turn, so that all meet one load
    schedules, couplings = seconds[1:] / seconds[0]
    print(f"{name}: {schedules:.2f} times a plain run over schedules, {couplings:.2f} over couplings", flush=True)
    return max(schedules, couplings)


if __name__ == "__main__":
    start()
    verdict("at most 1.25 times a plain run", max(map(ratios, ["G11", "G22"])) <= 1.25)
    finish()
