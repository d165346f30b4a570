"""Phoenix and Langfuse: traces out, traces in, and what must be masked in them."""
