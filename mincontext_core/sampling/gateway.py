"""Noticing a gateway that answers from its cache, which makes every trial the same sample."""

import re
from collections import defaultdict

_UNIQUE_ID_LENGTH = 20
_CLOCK_ID = re.compile(r"\D*\d{10}")


class GatewayWatch:
    def __init__(self) -> None:
        self._responses: dict[int, list[int]] = defaultdict(list)
        self._ids: set[str] = set()
        self._has_repeated = False
        self.minds_greedy = False
        """Whether a repeat at temperature 0 matters. A search expects one reply there anyway."""
        self._has_repeated_at_random = False

    @property
    def suspects_a_cache(self) -> bool:
        """Responses have repeated, and the server is not known to give them all one id."""
        return self._has_repeated and (len(self._responses) == 1 or len(self._ids) > 1)

    def sees_a_cache(
        self, request: bytes, response_id: str, response: bytes, is_greedy: bool = False
    ) -> bool:
        """Whether responses repeat, id and all, in a way that chance does not explain.

        Some servers give all responses one id, or make it of the time in seconds, which proves
        nothing. Ollama draws it from a thousand numbers, so there it takes three in a row.
        """
        if _CLOCK_ID.fullmatch(response_id):
            return False
        self._ids.add(response_id)
        earlier, this = self._responses[hash(request)], hash(response)
        is_unique = len(response_id) >= _UNIQUE_ID_LENGTH
        is_a_repeat = this in earlier if is_unique else earlier[-2:] == [this, this]
        if is_a_repeat:
            self._has_repeated = True
            self._has_repeated_at_random |= not is_greedy
        earlier.append(this)
        matters = self._has_repeated if self.minds_greedy else self._has_repeated_at_random
        return matters and len(self._ids) > 1
