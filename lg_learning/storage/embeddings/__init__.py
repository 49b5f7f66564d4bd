"""Turning text into vectors, and giving each stored row its own."""
