"""What `solve` knows of spins: exact reductions, recombination by patches, renormalisation, and many models at once."""

from jaxanneal.solving.spins import recombination, renormalisation, shortcuts  # noqa: F401
