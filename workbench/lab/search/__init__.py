"""Mending a prompt automatically: `optimize`, `repair` and the lab's Optimize button."""
