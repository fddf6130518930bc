import jax
import numpy as np
import pytest

import jaxanneal as ja
from jaxanneal._runtime import messages as progress
from jaxanneal.drivers.loop import running
from tests import truth


@pytest.mark.slow
def test_calls_that_overlap_each_have_their_own_bar(monkeypatch):
    bars, open_bar = [], progress.open_bar
    for module in progress, running:
        monkeypatch.setattr(module, "open_bar", lambda *args: bars.append(open_bar(*args)) or bars[-1])

    def run(sweeps, **options):
        return ja.anneal(0, truth.glass(6), np.ones(sweeps), progress=True, **options).best_energy

    inner = jax.jit(lambda: run(300))
    run(500, stop=lambda _: bool(inner() > np.inf))
    jax.effects_barrier()
    assert [(bar.n, bar.total) for bar in bars] == [(500, 500), (300, 300), (300, 300)]
    assert not progress._bars
