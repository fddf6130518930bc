import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxanneal as ja
from jaxanneal._runtime import cache, jax_cache
from jaxanneal._runtime.cache import caching
from jaxanneal._runtime.compiling import bounded_jit

pytestmark = [pytest.mark.cpu, pytest.mark.usefixtures("jaxs_cache")]


def entries(folder):
    return sorted(folder.rglob("*-cache"))


@pytest.fixture
def hits():
    """A list that grows by one entry for each program that is read from disk."""
    seen = []

    def listen(event, **_):
        if event.endswith("/cache_hits"):
            seen.append(event)

    jax.monitoring.register_event_listener(listen)
    yield seen
    jax.monitoring.unregister_event_listener(listen)


@pytest.fixture
def command(tmp_path):
    """Each call stands for a new process: the function is made afresh, so JAX remembers nothing of it."""

    def run(power, value, folder=tmp_path / "cache"):
        @bounded_jit()
        def raised(value):
            return value**power

        with caching(folder):
            return raised(np.float32(value)).item()

    return run


def test_a_second_command_reads_its_program_unless_the_code_has_changed(command, hits):
    assert (command(2, 3), command(2, 4), len(hits)) == (9, 16, 1)
    assert (command(3, 4), len(hits)) == (64, 1)


@pytest.mark.parametrize("spoil", [lambda path: os.truncate(path, 99), lambda path: path.chmod(0o666)])
def test_an_entry_that_is_damaged_or_that_others_can_write_is_replaced_unread(command, hits, tmp_path, spoil):
    command(2, 3)
    spoil(*entries(tmp_path))
    assert (command(2, 3), len(hits)) == (9, 0)
    assert (command(2, 4), len(hits)) == (16, 1)


def test_a_folder_that_others_can_write_or_that_cannot_exist_is_not_used(command, hits, tmp_path):
    command(2, 3)
    (tmp_path / "cache").chmod(0o777)
    (tmp_path / "file").touch()
    assert (command(2, 3), command(2, 3, tmp_path / "file/cache"), len(hits)) == (9, 9, 0)


def test_old_programs_are_removed_and_nothing_else(command, tmp_path, monkeypatch):
    command(2, 2, tmp_path / "trial")
    monkeypatch.setattr(jax_cache, "MOST_BYTES", int(2.5 * entries(tmp_path)[0].stat().st_size))
    monkeypatch.setattr(jax_cache, "_BYTES_BETWEEN_EVICTIONS", 0)
    (tmp_path / "mine").mkdir()
    (mine := tmp_path / "mine/my-cache").write_bytes(bytes(10**5))
    for power in range(2, 7):
        command(power + 0.5, 2, mine.parent)
    assert 2 <= len(entries(mine.parent)) <= 3 and mine.exists()


@pytest.mark.parametrize(("setting", "kept"), [("", "default"), ("off", None), ("0", None), ("{}/named", "named")])
def test_the_environment_turns_the_cache_off_or_moves_it(command, tmp_path, monkeypatch, setting, kept):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "default"))
    monkeypatch.setenv("JAXANNEAL_CACHE", setting.format(tmp_path))
    assert command(2, 3, None) == 9
    assert [path.relative_to(tmp_path).parts[0] for path in entries(tmp_path)] == [kept] * bool(kept)


def test_a_cache_that_the_user_sets_up_later_is_used_in_place_of_ours(command, jaxs_cache, tmp_path):
    before = dict(jax.config.values)
    command(2, 3)
    assert jax.config.values == before
    jax.config.update("jax_compilation_cache_dir", str(tmp_path / "theirs"))
    command(3, 3)
    assert (len(entries(tmp_path / "cache")), len(entries(tmp_path / "theirs"))) == (1, 1)


def test_the_users_own_programs_are_kept_only_after_configure_cache(command, hits, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_configured", None)
    with caching(tmp_path):
        jax.jit(lambda x: jnp.sin(x))(1.0)
    assert not entries(tmp_path)
    ja.configure_cache(tmp_path)
    for _ in range(2):
        jax.jit(lambda x: jnp.sin(x))(1.0)
    assert (len(entries(tmp_path)), len(hits)) == (1, 1)
    assert (command(2, 3, False), len(entries(tmp_path))) == (9, 1)


@pytest.mark.slow
def test_no_program_with_the_users_function_in_it_is_kept(tmp_path):
    kernel = ja.hastings(lambda x: -x.sum(), ja.flip(3), [0, 0, 0])
    assert ja.solve(0, kernel, sweeps=20, cache=tmp_path).best_energy == -6
    assert not entries(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    "call",
    [
        "AnnealingSampler().sample_ising({'a': 1}, {})",
        "ja.solve(0, ja.maxcut(1, graph=ja.graphs.lattice((15, 15))))",
        "ja.configure_cache(); ja.fit(0, ja.rbm(0, 3, 2), [[0, 1, 1], [1, 0, 0]], steps=2)",
    ],
)
def test_a_second_process_finds_its_programs_on_disk(tmp_path, monkeypatch, call):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    script = f"""
import jax, jaxanneal as ja
from jaxanneal.interop.dimod import AnnealingSampler
jax.monitoring.register_event_listener(lambda event, **_: print(event))
ja.configure_cpu(2)
{call}
"""
    first, second = (
        subprocess.check_output([sys.executable, "-W", "error::UserWarning", "-c", script], text=True) for _ in range(2)
    )
    assert first.count("cache_misses") == second.count("cache_hits") > 0 == second.count("cache_misses")
