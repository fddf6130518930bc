"""What `solve` knows of labels: recombination by patches, the fewest colours, and multilevel partitioning."""

from jaxanneal.solving.labels import fewest_colours, multilevel, recombination, shortcuts  # noqa: F401
