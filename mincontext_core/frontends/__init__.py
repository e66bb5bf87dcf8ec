"""The ways in. Each parses its input, calls a use case and shows the result."""
