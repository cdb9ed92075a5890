"""Data sets, architectures, the training loop, export and evaluation."""
