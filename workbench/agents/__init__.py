"""Make one trial."""
