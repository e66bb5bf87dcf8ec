"""What every other folder builds on: errors, records, files, display and plugins."""
