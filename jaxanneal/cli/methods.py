"""Another import path for `jaxanneal.solving.methods`."""

from jaxanneal.solving.methods import *  # noqa: F403
