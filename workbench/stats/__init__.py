"""Arrays in, numbers out. No I/O."""
