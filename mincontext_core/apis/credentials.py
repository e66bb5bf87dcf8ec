"""Signing with a cloud's own credentials, which its library finds and refreshes."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from mincontext_core.apis.clouds import BEDROCK_KEYS, CLAUDE_ON_GOOGLE, VERTEX_KEYS, aws_region
from mincontext_core.base.errors import EndpointError, InputError

Signer = Callable[[str, bytes], dict[str, str]]
"""Gives the headers that authenticate a POST of this body to this URL."""


def cloud_signer(cloud: str | None, base_url: str) -> Signer | None:
    if cloud is None:
        return None
    is_googles = cloud in ("vertex", CLAUDE_ON_GOOGLE)
    extra, keys = ("vertex", VERTEX_KEYS) if is_googles else ("bedrock", BEDROCK_KEYS)
    try:
        return _google_signer() if is_googles else _aws_signer(cloud, base_url)
    except ImportError:
        raise InputError(
            f"To use your cloud credentials, run `pip install 'mincontext[{extra}]'`. "
            f"Or put a token in {keys[0]}."
        ) from None


def profile_region() -> str | None:
    """The region in the user's AWS configuration, if botocore is there to read it."""
    try:
        from botocore.session import Session
    except ImportError:
        return None
    with _aws_errors():
        region: str | None = Session().get_config_variable("region")
    return region


def _aws_signer(service: str, base_url: str) -> Signer:
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.session import Session

    with _aws_errors():
        credentials = Session().get_credentials()
    if credentials is None:
        raise InputError(f"No AWS credentials were found. Log in, or set {BEDROCK_KEYS[0]}.")
    if not (region := aws_region(base_url) or profile_region()):
        raise InputError("Set AWS_REGION, which a request to Bedrock is signed for.")

    def sign(url: str, body: bytes) -> dict[str, str]:
        request = AWSRequest("POST", url, {"Content-Type": "application/json"}, body)
        with _aws_errors():
            SigV4Auth(credentials.get_frozen_credentials(), service, region).add_auth(request)
        return dict(request.headers)

    return sign


@contextmanager
def _aws_errors() -> Iterator[None]:
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        yield
    except (BotoCoreError, ClientError) as error:
        raise EndpointError(f"The AWS credentials cannot be used: {error}") from None


def _google_signer() -> Signer:
    import google.auth
    from google.auth.exceptions import GoogleAuthError
    from google.auth.transport.requests import Request

    try:
        credentials, _ = google.auth.default(["https://www.googleapis.com/auth/cloud-platform"])
    except GoogleAuthError as error:
        raise InputError(
            "No Google credentials could be loaded. Run `gcloud auth application-default login`, "
            f"or put a token in {VERTEX_KEYS[0]}. ({error.args[0]})"
        ) from None
    refreshing, transport = threading.Lock(), Request()

    def sign(url: str, body: bytes) -> dict[str, str]:
        headers: dict[str, str] = {}
        try:
            with refreshing:
                if not credentials.valid:
                    credentials.refresh(transport)
                credentials.apply(headers)
        except GoogleAuthError as error:
            raise EndpointError(f"The Google credentials cannot be used: {error.args[0]}") from None
        return headers

    return sign
