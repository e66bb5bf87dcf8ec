"""Shrink a failing LLM call to the smallest context that still fails.

    package = mincontext.reduce("trace.json", "contains:99 years")
    print(package.result.headline())

This package and its modules `evaluators`, `otel` and `plugin` are the public API.
"""

from mincontext_core import __version__
from mincontext_core.artifacts.exporter import Exported
from mincontext_core.artifacts.fixing import Fixing
from mincontext_core.artifacts.package import Package
from mincontext_core.artifacts.result import Explanation, Result
from mincontext_core.artifacts.triage import Triage
from mincontext_core.base.errors import (
    BudgetError,
    EndpointError,
    InputError,
    MincontextError,
    NotReproducedError,
)
from mincontext_core.frontends.python.functions import (
    explain,
    export,
    fix,
    load,
    pull,
    quote,
    reduce,
    triage,
    verify,
)
from mincontext_core.patches import Patch
from mincontext_core.sampling.connection import Connection
from mincontext_core.search.settings import SearchSettings
from mincontext_core.trace.trace import Trace
from mincontext_core.usecases.pricing import Quote
from mincontext_core.usecases.verification.verdicts import Verification

__all__ = [
    "BudgetError",
    "Connection",
    "EndpointError",
    "Explanation",
    "Exported",
    "Fixing",
    "InputError",
    "MincontextError",
    "NotReproducedError",
    "Package",
    "Patch",
    "Quote",
    "Result",
    "SearchSettings",
    "Trace",
    "Triage",
    "Verification",
    "__version__",
    "explain",
    "export",
    "fix",
    "load",
    "pull",
    "quote",
    "reduce",
    "triage",
    "verify",
]
