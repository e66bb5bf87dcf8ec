"""Grouping many failures by the causes that experiments show them to share."""
