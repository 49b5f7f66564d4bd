"""The store as a whole: what was learned, who is in it, and whether all is well."""
