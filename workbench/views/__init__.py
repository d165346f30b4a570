"""Render findings as HTML, charts and text."""
