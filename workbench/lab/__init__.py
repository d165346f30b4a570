"""Mending a prompt: the prompt lab, the explorer, and the same work for scripts."""
