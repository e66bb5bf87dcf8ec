"""The options of every benchmark that runs the real command."""

import argparse
import shlex
from pathlib import Path


def command_parser(description: str | None, seeds: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--command", type=_command, default=["mincontext"])
    parser.add_argument("--seeds", type=int, default=seeds)
    parser.add_argument("--first-seed", type=int, default=0)
    return parser


def _command(text: str) -> list[str]:
    """Each run has a folder of its own, from which a relative path would not be found."""
    program, *arguments = shlex.split(text)
    return [str(Path(program).absolute()) if Path(program).is_file() else program, *arguments]
