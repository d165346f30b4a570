"""Studies: decide which trials to ask for, and return what they showed."""
