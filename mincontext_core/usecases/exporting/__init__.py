"""Finding and redacting the credentials in a package."""
