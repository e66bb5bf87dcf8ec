"""Reading pasted links. A link only ever supplies ids: its host is never contacted."""

from urllib.parse import SplitResult, parse_qsl, urlsplit

_LOOPBACK = ("localhost", "127.0.0.1", "::1", "0.0.0.0")


def split(text: str) -> SplitResult | None:
    """The parts of a web link, or None if `text` is not one."""
    try:
        parts = urlsplit(text.strip())
        _ = parts.port
    except ValueError:
        return None
    return parts if parts.scheme in ("http", "https") and parts.hostname else None


def query(link: SplitResult) -> dict[str, str]:
    return dict(parse_qsl(link.query))


def origin(link: SplitResult) -> str:
    return f"{link.scheme}://{link.netloc.rpartition('@')[2].lower()}"


def is_elsewhere(ref: str, server_url: str) -> bool:
    """Whether `ref` is a link to another server than the one at `server_url`."""
    link, server = split(ref), split(server_url)
    if link is None or server is None:
        return False
    same_host = link.hostname == server.hostname or (
        link.hostname in _LOOPBACK and server.hostname in _LOOPBACK
    )
    return not same_host or link.port != server.port


def host_advice(ref: str, server_url: str, variable: str, value: str | None = None) -> str:
    """What to add to an error about a link from another server; empty for any other `ref`."""
    link = split(ref)
    if link is None or not is_elsewhere(ref, server_url):
        return ""
    return (
        f" The link is from {origin(link)}, and mincontext only asks the configured server. "
        f"If you trust that host with your key, set {variable}={value or origin(link)}."
    )
