import os
import pickle
from pathlib import Path

import chex
import numpy as np
import pytest
import safetensors.numpy

import jaxanneal as ja

LAYERED = ja.boltzmann_machine(0, inputs=2, outputs=1, hidden=[2, 2])


@pytest.mark.parametrize(
    "machine", [LAYERED, ja.rbm(0, 4, 3, data=np.tri(4)), ja.boltzmann_machine(0, outputs=1, hidden=0)]
)
def test_a_saved_machine_loads_unchanged(machine, tmp_path):
    ja.save(tmp_path / "m", machine)
    chex.assert_trees_all_equal(ja.load(tmp_path / "m"), machine)


def test_files_of_version_1_still_load():
    general, restricted = (ja.load(Path(__file__).with_name(f"{name}-1.safetensors")) for name in ("general", "rbm"))
    assert (general.inputs, general.outputs, general.hidden) == (1, 1, 1)
    assert general.graph.edges.tolist() == [[0, 2], [1, 2]] and general.couplings.tolist() == [1, -2]
    assert general.biases.tolist() == restricted.biases.tolist() == [0, 0.5, -1]
    assert restricted.couplings.tolist() == [[1], [-2]] and restricted.centres.tolist() == [0.25, -0.5]


def test_no_truncation_or_changed_byte_goes_unnoticed(tmp_path):
    path = tmp_path / "m"
    ja.save(path, LAYERED)
    whole = path.read_bytes()
    for index in range(len(whole)):
        for content in (whole[:index], whole[:index] + bytes([whole[index] ^ 1]) + whole[index + 1 :]):
            path.write_bytes(content)
            with pytest.raises(ja.io.FormatError, match=path.name):
                ja.load(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (safetensors.numpy.save({}, {"format": "jaxanneal.machine", "version": "4"}), "upgrade jaxanneal"),
        (safetensors.numpy.save({"weights": np.zeros(2)}), "not a machine"),
        (pickle.dumps([1, 2, 3]), "not a saved machine"),
    ],
    ids=["newer", "foreign", "pickle"],
)
def test_other_files_are_refused(content, message, tmp_path):
    (tmp_path / "m").write_bytes(content)
    with pytest.raises(ja.io.FormatError, match=message):
        ja.load(tmp_path / "m")


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError("no space left")

    ja.save(tmp_path / "m", LAYERED)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="no space"):
        ja.save(tmp_path / "m", ja.rbm(0, 2, 2))
    chex.assert_trees_all_equal(ja.load(tmp_path / "m"), LAYERED)
