"""The side of a replay that runs in the child processes. Only this package imports stepfork."""
