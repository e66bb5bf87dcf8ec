"""The span record, and the loosely typed values in it."""
