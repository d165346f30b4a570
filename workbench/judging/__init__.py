"""Questions for model judges and people about trials that have been run."""
