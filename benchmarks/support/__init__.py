"""The problems and the peers that the tables and the targets use."""
