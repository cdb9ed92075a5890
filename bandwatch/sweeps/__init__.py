"""Power sweeps: from a log of averaged spectra to the technologies in it."""

DEFAULT_SWEEP_MODEL = "bandnet"
