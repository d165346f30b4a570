"""From traces of real traffic to graded runs and draft cases."""
