"""A real model's failures on public data, with every claim checked against a true rate."""
