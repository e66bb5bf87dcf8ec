"""HTTP clients that work behind a company's proxy."""

import os
import socket
import ssl
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import certifi
import httpx
import truststore

from mincontext_core.base.errors import InputError

TRUST = "Add its authority to the system's certificates, or name the file in REQUESTS_CA_BUNDLE."
_BUNDLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE")


def http_client(*, secure: bool = True, **options: Any) -> httpx.Client:
    """Loading certificates takes longer than a local request, so plain HTTP goes without."""
    context = _trusted() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        return httpx.Client(verify=context, **options)
    except (ValueError, httpx.InvalidURL):
        raise InputError(
            "HTTPS_PROXY, HTTP_PROXY or ALL_PROXY is no http://, https:// or socks5:// address, "
            "or NO_PROXY is not a list of hosts."
        ) from None


def keep_alive(event: str, details: dict[str, Any]) -> None:
    """httpx's `trace` hook. A NAT drops a connection that is silent while a model thinks.

    A transport's own socket options would turn off the proxies of the environment.
    """
    if event.endswith("connect_tcp.complete"):
        connection = details["return_value"].get_extra_info("socket")
        with suppress(OSError):
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            for name in ("TCP_KEEPIDLE", "TCP_KEEPALIVE", "TCP_KEEPINTVL"):
                if hasattr(socket, name):
                    connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), 60)


def is_proxied(url: str) -> bool:
    parts = urlsplit(url)
    return bool(getproxies().keys() & {parts.scheme, "all"}) and not proxy_bypass(parts.netloc)


def _trusted() -> ssl.SSLContext:
    """The system's authorities, with those that the user names, or else Mozilla's."""
    # On Linux, truststore would load the system's certificates again for every connection.
    is_in_files = sys.platform == "linux"
    context = (
        ssl.create_default_context()
        if is_in_files
        else truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    )
    for bundle in [*filter(None, map(os.environ.get, _BUNDLES))] or [certifi.where()]:
        try:
            if Path(bundle).is_dir():
                context.load_verify_locations(capath=bundle)
            else:
                context.load_verify_locations(cafile=bundle)
        except OSError as error:
            raise InputError(f"Cannot read the certificates in {bundle}: {error}.") from None
    return context
