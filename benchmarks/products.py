"""The cost of a flip on a 3-spin glass, beside `hastings` on the same energy, and the memory of a large formula."""

import resource

import jax
import jax.numpy as jnp
import numpy as np
from common import finish, once, start, timed, verdict

import jaxanneal as ja

SPINS, TERMS, REPLICAS, VARIABLES = 300, 900, 128, 100_000


def glass():
    random = np.random.default_rng(0)
    triples = np.array([random.choice(SPINS, 3, replace=False) for _ in range(TERMS)])
    couplings = random.choice([-1.0, 1.0], TERMS)
    model = ja.polynomial(dict(zip(map(tuple, triples), couplings, strict=True)), binary=False)
    general = ja.hastings(
        lambda s: jnp.sum(couplings * s[triples].prod(1)), ja.flip([-1, 1]), np.ones(SPINS, int), moves=SPINS
    )

    def cost(problem, sweeps):
        schedule = ja.schedules.geometric(2, 0.3, steps=sweeps)
        seconds, result = timed(lambda: ja.anneal(0, problem, schedule, replicas=REPLICAS))
        print(
            f"{(each := seconds / (sweeps * SPINS * REPLICAS) * 1e9):.2f} ns a flip; best energy {result.best_energy}"
        )
        return each

    ours, theirs = cost(model, 5000), cost(general, 20)
    verdict(f"100 times faster than hastings ({theirs / ours:.0f})", theirs >= 100 * ours)
    verdict("under 12.8 ns a flip", ours <= 12.8)


def formula():
    random, count = np.random.default_rng(0), 4 * VARIABLES
    literals = random.integers(1, VARIABLES + 1, (count, 3)) * random.choice([-1, 1], (count, 3))
    for hard, sweeps in (False, 300), (True, 10):
        model = ja.clauses(literals, hard=hard)
        first = once(lambda model=model: ja.solve(0, model, sweeps=1).best_energy)[0]
        found = ja.solve(0, model, sweeps=sweeps)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        false, each = found.objective + len(found.violated), found.seconds / (sweeps * VARIABLES * found.replicas) * 1e9
        print(f"set-up {first:.1f} s; {sweeps} sweeps of {found.replicas} replicas leave {false:.0f} false", end="; ")
        print(f"{each:.1f} ns for each variable")
        verdict(f"{'hard' if hard else 'soft'} 3-SAT on {VARIABLES:,} variables in 2 GB ({peak:.2f})", peak < 2)
        jax.clear_caches()


if __name__ == "__main__":
    start()
    formula()
    glass()
    finish()
