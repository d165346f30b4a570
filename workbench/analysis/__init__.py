"""Turn trials into findings."""
