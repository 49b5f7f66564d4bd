"""One model `call` for several runs, then the `checks`, then `merging` and `review`. See `extractor`."""
