"""`model`, `sweeps` and `replicas` mean the same everywhere, beside the names that were released first."""

import chex
import pytest

import jaxanneal as ja
from tests import truth

GLASS = truth.glass(6)
SAME = {
    "anneal": lambda: (ja.anneal(0, model=GLASS, sweeps=3), ja.anneal(0, problem=GLASS, sweeps=3)),
    "ais": lambda: (ja.ais(0, model=GLASS, temperature=9, sweeps=3), ja.ais(0, GLASS, 9, steps=3)),
    "bifurcate": lambda: (ja.bifurcate(0, GLASS, sweeps=3), ja.bifurcate(0, GLASS, steps=3)),
    "sample": lambda: tuple(ja.sample(0, GLASS, 1, thin=2, **length) for length in ({"sweeps": 6}, {"samples": 3})),
    "tempering": lambda: tuple(
        ja.parallel_tempering(0, GLASS, [1, 2], sweeps=3, **size) for size in ({"replicas": 6}, {"ladders": 3})
    ),
    "likelihood": lambda: (ja.log_likelihood(model=GLASS, data=[1] * 6), ja.log_likelihood(GLASS, [1] * 6)),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", SAME)
def test_both_names_give_the_same_result(name):
    chex.assert_trees_all_equal(*SAME[name]())


def test_schedules_and_statistics_take_the_common_names():
    assert ja.schedules.linear(2, sweeps=6, hold=2).tolist() == [2, 2, 1, 1, 0, 0]
    assert ja.Sampled(replicas=5) == ja.Sampled(chains=5) and ja.MeanField(replicas=2).chains == 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ja.solve(0, problem=GLASS, model=GLASS), "only one"),
        (lambda: ja.ais(0, GLASS, steps=3, sweeps=3), "only one"),
        (lambda: ja.sample(0, GLASS, 1), "exactly one"),
        (lambda: ja.schedules.linear(2, sweeps=5, hold=2), "multiple of hold"),
        (lambda: ja.parallel_tempering(0, GLASS, [1, 2], replicas=3), "multiple of the 2 rungs"),
        (lambda: ja.parallel_tempering(0, GLASS, [1, 2], replicas=4, ladders=3), "inconsistent"),
    ],
)
def test_names_that_disagree_are_refused(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
