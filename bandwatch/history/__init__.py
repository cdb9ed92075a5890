"""Results, kept and searchable."""
