"""The SQLite file that keeps every trial and grade."""
