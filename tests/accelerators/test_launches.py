"""What a GPU would be asked to do. These need the environment of benchmarks/cuda.txt, which `.ci/full` makes."""

import importlib
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    launches = importlib.import_module("launches")
pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", launches.ROWS)
def test_no_waits_no_races_and_few_launches(name, data):
    counts = launches.measure(name)
    assert counts.waits == counts.races == 0
    assert 0 < counts.launches <= launches.ROWS[name].most


def test_planted_faults_are_counted():
    x, index = np.ones((64, 64), np.float32), np.zeros(64, np.int32)

    def square(_, x):
        return jnp.tanh(x @ x)

    def nested(x, turns):
        return lax.fori_loop(0, 7, lambda _, x: lax.fori_loop(0, turns, square, x), x)

    assert launches.count(nested, x, 5).waits == 7
    fixed = launches.count(lambda x: nested(x, 5), x)
    assert fixed.waits == 0 and fixed.launches >= 2 * 35
    assert launches.count(lambda x: lax.cond(x[0, 0] > 0, lambda: x @ x, lambda: jnp.sort(x)), x).waits == 1
    assert launches.count(lambda x, index: jax.ops.segment_sum(x, index, 3), x, index).races == 1
