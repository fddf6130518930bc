"""Energies. Nothing here is random."""
