"""Looking for credentials in every file of a package."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from mincontext_core.artifacts.package import Package
from mincontext_core.base.errors import InputError
from mincontext_core.base.files import check_depth
from mincontext_core.usecases.exporting.credentials import credentials_in, own_credentials

_LISTED = 10


@dataclass(frozen=True, repr=False)
class Credential:
    kind: str
    value: str
    files: list[str]

    def __str__(self) -> str:
        """Enough to find it, and too little to use it."""
        start = self.value[: min(6, len(self.value) // 5)]
        return f"{self.kind} ({start}..., {len(self.value)} characters) in {', '.join(self.files)}"


class CredentialsError(InputError):
    """The package seems to hold a credential, so it was not exported."""

    def __init__(self, found: Sequence[Credential]) -> None:
        lines = [f"  {each}" for each in found[:_LISTED]]
        if len(found) > _LISTED:
            lines.append(f"  and {len(found) - _LISTED} more")
        super().__init__("\n".join(["Nothing was exported. The package seems to hold:", *lines]))


def find_credentials(package: Package) -> list[Credential]:
    texts = {name: "\0".join(_strings(content_of(package, name))) for name in package.files}
    kinds: dict[str, str] = {}
    for text in texts.values():
        for kind, value in credentials_in(text):
            kinds.setdefault(value, kind)
    found = (
        Credential(kind, value, [name for name, text in texts.items() if value in text])
        for value, kind in (kinds | own_credentials()).items()
    )
    return [each for each in found if each.files]


def content_of(package: Package, name: str) -> Any:
    """A file as decoded values, so that no escape hides a credential."""
    if name.endswith(".json"):
        check_depth(document := package.document(name), f"{package.origin}: {name}")
        return document
    if name.endswith(".jsonl"):
        return [reply.as_json() for reply in package.replies(name)]
    return package.files[name].decode(errors="replace")


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for inner in value:
            yield from _strings(inner)
    elif isinstance(value, dict):
        for key, inner in value.items():
            # With its key, which may be all that marks it as a password.
            yield from [f"{key}: {inner}"] if isinstance(inner, str) else [key, *_strings(inner)]
