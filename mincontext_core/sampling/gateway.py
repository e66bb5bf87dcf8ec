"""Noticing a gateway that answers from its cache. All trials are then one, and any rate made up."""

import re
from collections import defaultdict

_UNIQUE_ID_LENGTH = 20
_CLOCK_ID = re.compile(r"\D*\d{10}")


class GatewayWatch:
    def __init__(self) -> None:
        self._responses: dict[int, list[int]] = defaultdict(list)
        self._ids: set[str] = set()
        self._has_repeated = False

    def sees_a_cache(self, request: bytes, response_id: str, response: bytes) -> bool:
        """Whether responses repeat, id and all, in a way that chance does not explain.

        Some servers give all responses one id, or make it of the time in seconds, which proves
        nothing. Ollama draws it from a thousand numbers, so there it takes three in a row.
        """
        if _CLOCK_ID.fullmatch(response_id):
            return False
        self._ids.add(response_id)
        earlier, this = self._responses[hash(request)], hash(response)
        is_unique = len(response_id) >= _UNIQUE_ID_LENGTH
        self._has_repeated |= this in earlier if is_unique else earlier[-2:] == [this, this]
        earlier.append(this)
        return self._has_repeated and len(self._ids) > 1
