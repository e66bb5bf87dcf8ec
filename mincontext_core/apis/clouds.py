"""The addresses of the clouds, which serve more than one API."""

# Part of reproduce.py: it imports only other parts and the standard library of Python 3.9.
import os
import re
from urllib.parse import urlsplit

BEDROCK_KEYS = ("AWS_BEARER_TOKEN_BEDROCK",)
VERTEX_KEYS = ("CLOUDSDK_AUTH_ACCESS_TOKEN",)
CLAUDE_ON_AWS = "aws-external-anthropic"
CLAUDE_ON_GOOGLE = "claude-on-google"
"""Anthropic's own service, paid for and signed in to through a cloud."""
_AWS_HOST = re.compile(
    r"(?:^|\.)(bedrock-[a-z]+|aws-external-anthropic)(?:-fips)?\.([a-z]+(?:-[a-z]+)+-\d+)\."
)


def cloud_of(base_url: str) -> str | None:
    """vertex, bedrock, bedrock-mantle or one of Claude's. AWS's are the names that SigV4 signs."""
    parts = urlsplit(base_url)
    is_named = base_url == variable("ANTHROPIC_GOOGLE_CLOUD_BASE_URL")
    if is_named or re.search("/locations/[^/]+/workspaces/", parts.path):
        return CLAUDE_ON_GOOGLE
    if re.search("/projects/[^/]+/locations/", parts.path):
        return "vertex"
    host = _AWS_HOST.search(parts.hostname or "")
    service = host[1] if host else None
    if service == CLAUDE_ON_AWS or base_url == variable("ANTHROPIC_AWS_BASE_URL"):
        return CLAUDE_ON_AWS
    named = map(variable, ("ANTHROPIC_BEDROCK_MANTLE_BASE_URL", "AWS_BEDROCK_BASE_URL"))
    if service == "bedrock-mantle" or (not service and base_url in named):
        return "bedrock-mantle"
    return "bedrock" if service or parts.path.rstrip("/").endswith("/model") else None


def cloud_keys(base_url: str) -> tuple[str, ...]:
    """The variables of the token for a cloud's endpoint. Any other endpoint has none."""
    cloud = cloud_of(base_url)
    if cloud == CLAUDE_ON_AWS:
        return ("ANTHROPIC_AWS_API_KEY",)
    return VERTEX_KEYS if cloud in ("vertex", CLAUDE_ON_GOOGLE) else BEDROCK_KEYS if cloud else ()


def is_on_azure(base_url: str, name: str) -> bool:
    """`name` is the variable that may hold its address, such as that of a private gateway."""
    root, host = variable(name), urlsplit(base_url).hostname or ""
    is_named = bool(root and f"{base_url}/".startswith(f"{root.rstrip('/')}/"))
    return is_named or host.endswith((".azure.com", ".azure.us", ".azure.cn"))


def is_entra_token(key: str) -> bool:
    return key.startswith("eyJ") and key.count(".") == 2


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


def claude_on_aws_url() -> str | None:
    usual = aws_region() and f"https://{CLAUDE_ON_AWS}.{aws_region()}.api.aws"
    return variable("ANTHROPIC_AWS_WORKSPACE_ID") and (variable("ANTHROPIC_AWS_BASE_URL") or usual)


def claude_on_google_url() -> str | None:
    project = variable("ANTHROPIC_GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_PROJECT")
    location = variable("ANTHROPIC_GOOGLE_CLOUD_LOCATION") or "global"
    workspace = variable("ANTHROPIC_GOOGLE_CLOUD_WORKSPACE_ID")
    place = vertex_url(str(project), location, "v1", "https://claude.googleapis.com")
    usual = workspace and project and f"{place}/workspaces/{workspace}/invoke"
    return variable("ANTHROPIC_GOOGLE_CLOUD_BASE_URL") or usual


def variable(*names: str) -> str | None:
    """The first of these environment variables that is set."""
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), None)


def is_on(*names: str) -> bool:
    return (variable(*names) or "").lower() in ("1", "true")
