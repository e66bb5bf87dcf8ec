"""Recorded executions: an agent's own code, run again against a stepfork bundle."""

from pathlib import Path

BUNDLE_SUFFIX = ".sftrace"


def is_bundle(path: Path) -> bool:
    """Whether `path` is meant as a bundle. It may still be a damaged one."""
    try:
        return path.is_dir() and (path.suffix == BUNDLE_SUFFIX or (path / "events.jsonl").is_file())
    except OSError:
        return False
