"""What `solve` knows of tours and assignments: first answers, and the breeding of tours."""

from jaxanneal.solving.permutations import crossover, shortcuts, tour_breeding  # noqa: F401
