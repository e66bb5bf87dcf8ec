"""The Python API, which the package `mincontext` gives its public names."""
