"""What `solve` knows of rows: faster forms of a model, greedy repair, and scouting."""

from jaxanneal.solving.rows import scouting, shortcuts  # noqa: F401
