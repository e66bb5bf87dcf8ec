"""The steps of a reduction, from choosing the call to assembling the package."""
