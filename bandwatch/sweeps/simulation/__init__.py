"""Simulated sweeps, from the standards and from what cheap receivers do to them."""
