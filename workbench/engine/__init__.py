"""Run the trials and grades that are missing."""
