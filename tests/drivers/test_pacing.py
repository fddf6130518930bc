"""A run that is short of time skips through its schedule, and still ends cold."""

import itertools

import numpy as np
import pytest

import jaxanneal as ja
from jaxanneal.drivers.loop import Paced
from tests import truth


@pytest.mark.cpu
@pytest.mark.parametrize("seconds", [1e9, 3, 0])
def test_the_schedule_is_thinned_only_to_what_fits(seconds, monkeypatch):
    model, schedule = truth.glass(8), np.geomspace(3, 0.1, 5000)
    ja.anneal(0, model, schedule[:1])
    ticks = itertools.count()
    monkeypatch.setattr("time.perf_counter", lambda: next(ticks))  # so every chunk takes as long
    made = ja.anneal(0, model, schedule, stop=Paced(lambda _: False, 1e9, lambda: seconds)).trace.temperature
    assert (np.diff(made) < 0).all() and made[-1] == np.float32(0.1)
    assert len(made) == 5000 if seconds > 3 else 256 < len(made) < 2500


def test_solve_says_when_it_had_no_time_for_a_sweep():
    with pytest.warns(UserWarning, match="no time for a sweep"):
        assert ja.solve(0, truth.glass(30), time_limit=1e-9).sweeps == 0
