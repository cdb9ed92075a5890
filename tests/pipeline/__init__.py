"""The whole pipeline, against a real broker."""
