"""What `serve` and `doctor` share."""

from importlib.util import find_spec
from pathlib import Path

import click

from mincontext_core.base.errors import InputError

_SERVE_MODULES = ("dbos", "fastapi", "prometheus_client", "python_multipart", "uvicorn")

config_option = click.option(
    "--config",
    "config_path",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Projects, models, datasets and budgets, in TOML.",
)
database_option = click.option(
    "--database",
    metavar="URL",
    envvar="MINCONTEXT_DATABASE",
    show_envvar=True,
    help="sqlite:///FILE or postgresql://... Default: .mincontext/service.sqlite.",
)


def require_serve_extra() -> None:
    if missing := [name for name in _SERVE_MODULES if find_spec(name) is None]:
        raise InputError(
            f"The service needs {', '.join(missing)}. Install mincontext with its `serve` extra: "
            "pip install '.[serve]' in a clone."
        )
