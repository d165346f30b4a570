"""Frozen records. No I/O."""
