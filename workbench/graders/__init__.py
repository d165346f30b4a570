"""Grade one trial."""
