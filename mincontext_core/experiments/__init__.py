"""A trace, a model and a predicate, joined into the problem that a search solves."""
