"""Removing data for good: one user's, or what is old."""
