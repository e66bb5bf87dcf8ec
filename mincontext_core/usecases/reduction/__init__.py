"""The job: a trace and a predicate go in, and a search runs against the live model."""
