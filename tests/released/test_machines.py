"""Files that an earlier release wrote open whole, and training goes on from them."""

import numpy as np
import pytest
import safetensors

import jaxanneal as ja
from tests.released.machines.write import FOLDER, arrays, train_on

FILES = sorted(path.stem for path in FOLDER.glob("*.safetensors"))


def expected(name):
    with np.load(FOLDER / "expected.npz") as stored:
        return {key: stored[key] for key in stored if key.startswith(f"{name}/")}


def test_both_formats_are_here():
    versions = [safetensors.safe_open(FOLDER / f"{file}.safetensors", "numpy").metadata()["version"] for file in FILES]
    assert versions == [file[-1] for file in FILES] and sorted(versions) == list("11222222")


@pytest.mark.parametrize("file", FILES)
def test_a_released_file_opens_whole_and_can_be_saved_again(file, tmp_path):
    saved = ja.load(FOLDER / f"{file}.safetensors")
    np.testing.assert_equal(arrays(file, saved), expected(file))
    ja.save(tmp_path / "again", saved)
    np.testing.assert_equal(arrays(file, ja.load(tmp_path / "again")), expected(file))


@pytest.mark.slow
@pytest.mark.parametrize("file", FILES)
def test_a_released_file_trains_on(file):
    """A run without noise goes on as it did in that release. The others take small steps from where they were."""
    saved = ja.load(FOLDER / f"{file}.safetensors")
    trained = arrays(f"{file} trained", train_on(file[:-2], saved))
    wanted = expected(f"{file} trained")
    assert trained.keys() == wanted.keys()
    if file == "ising-2":
        for name, leaf in trained.items():
            np.testing.assert_allclose(leaf, wanted[name], atol=1e-3)
    else:
        before = arrays(f"{file} trained", saved.state.machine if hasattr(saved, "state") else saved)
        assert 0 < max(abs(trained[name] - before[name]).max() for name in before) < 0.1
