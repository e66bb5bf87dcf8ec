"""The search for a pair: a context that fails, and the part of it that gets the good reply."""
