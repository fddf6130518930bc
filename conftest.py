"""Every test and doctest runs on four CPU devices, so sharding is always exercised."""

import os
from pathlib import Path

import jax
import pytest

import jaxanneal as ja

ja.configure_cpu(4)
os.environ["MPLBACKEND"] = "agg"


def pytest_collection_modifyitems(items):
    for item in items:
        if isinstance(item, pytest.DoctestItem):  # nearly every example compiles something of its own
            item.add_marker("slow")


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def data():
    if "JAXANNEAL_DATA" not in os.environ:
        pytest.skip("set JAXANNEAL_DATA to the folder of public instances")
    return Path(os.environ["JAXANNEAL_DATA"])


@pytest.fixture
def compilations():
    """A list that grows by one entry for each XLA compilation."""
    seen = []

    def listen(event, *_, **__):
        if event.endswith("backend_compile_duration"):
            seen.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    jax.jit(lambda x: x + 1)(0)
    assert seen.pop(), "JAX no longer reports compilations under this name"
    yield seen
    jax.monitoring.unregister_event_duration_listener(listen)


@pytest.fixture(autouse=True, scope="module")
def release_compiled_code():
    """Each compilation keeps some hundred memory maps, and Linux allows a process only 65,530."""
    yield
    jax.clear_caches()
