"""Files of traces."""
