"""Files of results, ours and other tools'."""
