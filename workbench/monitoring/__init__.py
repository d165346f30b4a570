"""A suite over time: history, nightly checks, and whether it still tests anything."""
