"""Another import path for `jaxanneal.solving.search`."""

from jaxanneal.solving.search import *  # noqa: F403
