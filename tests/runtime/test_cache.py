import subprocess
import sys

import jax.numpy as jnp
import numpy as np
import pytest

import jaxanneal as ja
from jaxanneal._runtime.compiling import cache as _cache
from jaxanneal._runtime.compiling.cache import cached_jit, caching

pytestmark = [pytest.mark.cpu, pytest.mark.usefixtures("jaxs_cache")]


@pytest.fixture
def traces():
    return []


@pytest.fixture
def command(traces, tmp_path):
    """Each call stands for a new process: the function is made afresh, so JAX remembers nothing of it."""

    def run(power, values, folder=tmp_path / "cache"):
        @cached_jit(static=(0,))
        def raised(power, values):
            traces.append(power)
            return {"result": jnp.asarray(values) ** power}

        _cache._open_store.cache_clear()
        with caching(folder):
            return raised(power, values)["result"].tolist()

    return run


def test_a_second_command_traces_only_what_differs(command, traces):
    assert command(2, np.array([1, 2])) == [1, 4] and command(2, np.array([3, 4])) == [9, 16]
    assert len(traces) == 1
    assert command(3, np.array([1, 2])) == [1, 8] and command(2, np.array([3])) == [9]
    assert command(2, np.array([0.5, 2])) == [0.25, 4] and len(traces) == 4


def test_a_damaged_program_is_replaced(command, traces, tmp_path):
    command(2, 3)
    (path,) = (tmp_path / "cache").iterdir()
    path.write_bytes(path.read_bytes()[:-9])
    assert (command(2, 3), command(2, 4), len(traces)) == (9, 16, 2)


def test_a_program_from_jaxs_own_cache_is_not_kept_without_its_code(command, jaxs_cache, tmp_path):
    jaxs_cache(str(tmp_path / "jax"))
    assert command(2, 3, False) == 9 and any((tmp_path / "jax").iterdir())
    assert (command(2, 4), command(2, 5)) == (16, 25)


def test_a_folder_that_others_can_write_or_that_cannot_exist_is_not_used(command, traces, tmp_path):
    command(2, 3)
    (tmp_path / "cache").chmod(0o777)
    (tmp_path / "file").touch()
    assert (command(2, 3), command(2, 3, tmp_path / "file/cache"), len(traces)) == (9, 9, 3)


def test_old_programs_are_removed_and_nothing_else(command, tmp_path, monkeypatch):
    command(5, 2, tmp_path)
    monkeypatch.setattr(_cache, "_MOST_BYTES", 2.5 * next(tmp_path.iterdir()).stat().st_size)
    (tmp_path / "mine.program").touch()
    for power in range(2, 5):
        command(power, 2, tmp_path)
    assert len(list(tmp_path.iterdir())) == 3 and (tmp_path / "mine.program").exists()


@pytest.mark.slow
def test_the_dimod_sampler_finds_its_programs_on_disk(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    script = """
import jax, jaxanneal as ja
from jaxanneal.interop.dimod import AnnealingSampler
jax.monitoring.register_event_duration_secs_listener(lambda event, *_, **__: print(event))
ja.configure_cpu(2)
assert AnnealingSampler().sample_ising({"a": 1}, {}).first.energy == -1
print("traced")
assert jax.jit(lambda: ja.schedules.temperature_range(ja.qubo([[1.0]])))()[0] > 0
"""
    first, second = (
        subprocess.check_output([sys.executable, "-W", "error::UserWarning", "-c", script], text=True) for _ in range(2)
    )
    assert "backend_compile" in first.partition("traced")[0] and "backend_compile" not in second.partition("traced")[0]


@pytest.mark.parametrize(("setting", "kept"), [("", "default"), ("off", None), ("0", None), ("{}/named", "named")])
def test_the_environment_turns_the_cache_off_or_moves_it(command, tmp_path, monkeypatch, setting, kept):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "default"))
    monkeypatch.setenv("JAXANNEAL_CACHE", setting.format(tmp_path))
    assert command(2, 3, None) == 9
    assert [path.relative_to(tmp_path).parts[0] for path in tmp_path.rglob("*.program")] == [kept] * bool(kept)


@pytest.mark.slow
def test_no_program_with_outside_code_in_it_is_kept(tmp_path):
    class Scaled:
        def __init__(self, factor):
            self.factor = factor

        def __call__(self, spins):
            return self.factor + 0.0 * spins.sum()

        def __repr__(self):
            return "Scaled"

    ring = ja.ising(1.0, graph=ja.graphs.lattice(4))
    with caching(tmp_path):
        for factor in 1, 2:
            assert (ja.sample(0, ring, 1.0, samples=2, observe=Scaled(factor)).values == factor).all()
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_programs_for_other_devices_are_a_hit_or_a_miss(tmp_path):
    script = f"""
import jax, jaxanneal as ja
ja.configure_cpu(3)
ja.configure_cache({str(tmp_path)!r})
for devices in jax.devices()[1:], jax.devices()[:2]:
    print(ja.anneal(0, ja.maxcut(1, graph=ja.graphs.lattice((4, 4))), [1.0] * 50, devices=devices).best_energy)
"""
    for _ in range(2):
        assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["-32.0"] * 2
