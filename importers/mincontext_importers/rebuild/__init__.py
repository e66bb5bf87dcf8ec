"""From spans to model calls. What is particular to a producer comes from its profile."""
