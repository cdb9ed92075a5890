"""Simulated transmitters, channels and receivers."""
