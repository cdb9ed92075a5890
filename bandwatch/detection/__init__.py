"""Detection: where in time and frequency something is on the air."""
