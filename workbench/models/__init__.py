"""Model calls with pacing, retries, batches, prices and a budget."""
