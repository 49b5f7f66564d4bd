"""The Chroma index of shared lessons, which follows SQL and can be rebuilt from it."""
