"""Sends a source of samples to ingest."""
