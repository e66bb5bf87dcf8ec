"""What a run leaves on disk: the shareable package, the private record and the report."""
