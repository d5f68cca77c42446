"""A cache that is never stale: what a model depends on, and entries that check it."""
