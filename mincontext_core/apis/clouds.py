"""The addresses of Bedrock and Vertex AI, which serve more than one API."""

import os
import re
from urllib.parse import urlsplit

BEDROCK_KEYS = ("AWS_BEARER_TOKEN_BEDROCK",)
VERTEX_KEYS = ("CLOUDSDK_AUTH_ACCESS_TOKEN",)
_AWS_HOST = re.compile(r"(?:^|\.)(bedrock-[a-z]+)(?:-fips)?\.([a-z]+(?:-[a-z]+)+-\d+)\.")


def cloud_of(base_url: str) -> str | None:
    """vertex, bedrock or bedrock-mantle. The last two are the services that SigV4 signs for."""
    parts = urlsplit(base_url)
    if re.search("/projects/[^/]+/locations/", parts.path):
        return "vertex"
    host = _AWS_HOST.search(parts.hostname or "")
    service = host[1] if host else None
    if service == "bedrock-mantle" or base_url == variable("ANTHROPIC_BEDROCK_MANTLE_BASE_URL"):
        return "bedrock-mantle"
    return "bedrock" if service or parts.path.rstrip("/").endswith("/model") else None


def aws_region(base_url: str = "") -> str | None:
    host = _AWS_HOST.search(urlsplit(base_url).hostname or "")
    return host[2] if host else variable("AWS_REGION", "AWS_DEFAULT_REGION")


def bedrock_url(region: str | None) -> str | None:
    given = variable("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "AWS_ENDPOINT_URL")
    return given or (f"https://bedrock-runtime.{region}.amazonaws.com" if region else None)


def vertex_url(project: str, location: str, version: str, root: str | None) -> str:
    hosts = {"global": "aiplatform", "us": "aiplatform.us.rep", "eu": "aiplatform.eu.rep"}
    root = root or f"https://{hosts.get(location, f'{location}-aiplatform')}.googleapis.com"
    root = root.rstrip("/").removesuffix(f"/{version}")
    return f"{root}/{version}/projects/{project}/locations/{location}"


def variable(*names: str) -> str | None:
    """The first of these environment variables that is set."""
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), None)


def is_on(*names: str) -> bool:
    return (variable(*names) or "").lower() in ("1", "true")
