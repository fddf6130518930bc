"""The annealer that opens docs/architecture.md, beside `ja.anneal` on one device."""

import doctest
from pathlib import Path

import cases
import jax
import numpy as np
from common import finish, once, verdict

import jaxanneal as ja

MODELS = {
    "lattice": cases.glass(20),
    "Gaussian lattice": cases.glass(50, gaussian=True),
    "random cut": cases.random_cut(2000, 20),
    "dense QUBO": cases.dense_qubo(300),
    "Potts": cases.image(24, 4),
}

if __name__ == "__main__":
    ja.configure_cpu(1)
    page = (Path(__file__).parents[1] / "docs/architecture.md").read_text(encoding="utf-8")
    names = {}
    for example in doctest.DocTestParser().get_examples(page)[:2]:
        exec(example.source, names)
    by_hand = jax.jit(names["anneal"], static_argnums=3)
    for name, model in MODELS.items():
        kernel = ja.kernels.default_kernel(model, ja.metropolis).for_annealing()
        arguments = jax.random.key(0), kernel, ja.schedules.automatic(model, sweeps=500)
        calls = (lambda: by_hand(*arguments, 64), lambda: ja.anneal(*arguments, replicas=64))  # noqa: B023
        own, ours = np.min([[once(call)[0] for call in calls] for _ in range(6)], 0)
        times = f"{1e3 * own:.0f} ms by hand, {1e3 * ours:.0f} ms by ja.anneal"
        verdict(f"{name}: the loop by hand takes at most 1.5 times as long ({times})", own / ours <= 1.5)
    finish()
