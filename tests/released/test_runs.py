"""Runs that the release 5d27a08 saved open whole, and go on as they did in that release."""

import numpy as np
import pytest

import jaxanneal as ja
from tests.released.runs.write import FOLDER, OTHERS, ROWS, RUNS, arrays, run, visible


def expected(name):
    with np.load(FOLDER / "expected.npz") as stored:
        return {key: stored[key] for key in stored if key.startswith(f"{name}/")}


def load(name):
    return ja.load(FOLDER / f"{name}.safetensors")


@pytest.mark.parametrize("name", [*RUNS, *OTHERS])
def test_a_released_run_opens_whole(name):
    saved = load(name)
    np.testing.assert_equal(arrays(name, saved.machine if name == "fit" else visible(saved)), expected(name))


@pytest.mark.slow
@pytest.mark.cpu
@pytest.mark.parametrize("name", RUNS)
def test_a_released_run_goes_on_with_its_own_noise(name, tmp_path):
    ja.save(tmp_path / "again", load(name))
    continued = run(name, None, start=ja.load(tmp_path / "again"))
    np.testing.assert_equal(arrays(f"{name} continued", continued.final_states), expected(f"{name} continued"))


@pytest.mark.slow
def test_a_released_fit_goes_on():
    saved = load("fit")
    continued = ja.fit(None, saved, ROWS, steps=3)
    assert continued.state.steps == 7 and np.any(continued.machine.couplings != saved.machine.couplings)
