"""Notebooks as reports, and the timers, workflows and hooks that run them."""
