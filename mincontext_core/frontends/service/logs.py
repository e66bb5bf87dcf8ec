"""The log holds ids, outcomes and counts. It never holds a prompt, a reply or a key."""

import logging
import sys
import traceback
from typing import Any

log = logging.getLogger("mincontext.service")


class _Formatter(logging.Formatter):
    def formatException(self, ei: Any) -> str:
        """Where it happened and its type. An exception's message can quote anything."""
        return "".join([*traceback.format_tb(ei[2]), ei[0].__name__])


def start_logging() -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    log.setLevel(logging.INFO)
