"""Frozen records and fingerprints. No I/O."""
