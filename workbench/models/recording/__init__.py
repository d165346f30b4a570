"""See the model calls that the user's own code makes, and treat them as the gateway's own."""
