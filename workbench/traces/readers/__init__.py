"""Files of traces, as each tracing tool writes them."""
