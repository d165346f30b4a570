"""Notebook widgets. Each draws with the renderer of the report, and calls what a script could."""
