"""The shapes that a result's annotations state are the shapes that it has."""

import inspect
import sys

import jax
import jaxtyping
import pytest

import jaxanneal as ja

RING = ja.ising(1.0, graph=ja.graphs.lattice(10))
RUNS = {
    "anneal": lambda: ja.anneal(0, RING, sweeps=7, replicas=6),
    "sample": lambda: ja.sample(0, RING, 2.0, samples=5, replicas=6),
    "tempering": lambda: ja.parallel_tempering(0, RING, [1.0, 2.0, 3.0], sweeps=10, ladders=2),
    "population": lambda: ja.population_anneal(0, RING, [9.0, 8.0, 7.0], replicas=64),
    "ais": lambda: ja.ais(0, RING, 9.0, sweeps=7, replicas=64),
}


def shaped_fields(record):
    for cls in type(record).__mro__:
        for name, hint in inspect.get_annotations(cls).items():
            if "[jax.Array, " in hint:
                yield name, getattr(record, name), eval(hint, vars(jaxtyping) | vars(sys.modules[cls.__module__]))


@pytest.mark.slow
@pytest.mark.parametrize("driver", RUNS)
def test_results_have_the_shapes_of_their_annotations(driver):
    result = RUNS[driver]()
    fields = [*shaped_fields(result), *shaped_fields(getattr(result, "trace", None))]
    assert len(fields) >= 3
    with jaxtyping.jaxtyped("context"):
        for name, value, hint in fields:
            assert isinstance(value, hint), name
            assert value is None or not isinstance(jax.numpy.stack([value, value]), hint), name
