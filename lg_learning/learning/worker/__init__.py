"""The background threads that empty the queue."""
