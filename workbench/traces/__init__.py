"""Traces of real traffic in, as graded runs and draft cases; and trials out, to Phoenix."""
