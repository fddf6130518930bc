"""Another import path for `jaxanneal.solving.strategies`."""

from jaxanneal.solving.strategies import *  # noqa: F403
