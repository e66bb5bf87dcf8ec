"""Credentials in text: by their shape, by what they are called, or by being the user's own."""

import os
import re
from collections.abc import Iterator, Sequence

# JSON inside a string writes a line break as \n, and a URL writes = as %3D: a token may follow.
_START = r"(?:(?<![A-Za-z0-9_-])|(?<=\\[nrt])|(?<=%[23][0-9A-D]))"
_SHAPES = {
    "an Anthropic key": r"sk-ant-[\w-]{20,}",
    "a Langfuse secret key": r"sk-lf-[\w-]{16,}",
    "an API key": r"sk-(?=[\w-]{0,40}?[A-Za-z0-9]{16})(?=[\w-]{0,200}\d)[\w-]{20,}"
    r"|(?:gsk_|xai-|pplx-|r8_|tvly-|nvapi-)[A-Za-z0-9]{32,}",
    "a LangSmith key": r"lsv2_(?:pt|sk)_\w{20,}|ls__[0-9a-f]{32}",
    "an AWS access key": r"(?:AKIA|ASIA)[A-Z0-9]{16}(?![A-Za-z0-9])",
    "a Google key": r"AIza[\w-]{35}(?![\w-])|ya29\.[\w-]{30,}|GOCSPX-[\w-]{20,}",
    "a GitHub token": r"gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{40,}",
    "a GitLab token": r"glpat-[\w-]{20,}",
    "a Slack token": r"(?:xox[abeprs]|xapp)-\d[\w-]{10,}",
    "a Stripe key": r"[sr]k_(?:live|test)_[A-Za-z0-9]{16,}|whsec_[A-Za-z0-9+/]{24,}",
    "a SendGrid key": r"SG\.[\w-]{20,30}\.[\w-]{40,}",
    "a Hugging Face token": r"hf_[A-Za-z0-9]{30,}",
    "a package registry's token": r"npm_[A-Za-z0-9]{36}|pypi-AgE[\w-]{40,}",
    "a JSON web token": r"eyJ[\w-]{8,2000}+\.eyJ[\w-]{8,}+\.[\w-]{16,}",
}
_SHAPED = re.compile(_START + f"(?:{'|'.join(f'({s})' for s in _SHAPES.values())})", re.ASCII)

_QUOTE = r"""(?:\\{0,3}["'`])?"""
# Between quotes a password may hold any sign. Without them, punctuation ends it.
_VALUE = r"""((?<=["'`])[^\s"'`\\]{8,}+|[^\s"'`\\,;&<>(){}\[\]]{8,}+[(\[]?)"""
_NAMES = (
    r"pass(?:word|wd|phrase)|secret|(?<!page.)(?<!page)(?<!next.)(?<!next)(?<!sync.)(?<!sync)"
    r"(?<!continuation.)(?<!continuation)token|(?:api|access|secret|private|account)[ _-]?key"
)
_NAMED = {
    "a password in a URL": r"://[^\s/:@]{0,100}+:([^\s/@\"'\\]{6,200}+)@",
    "a token in a URL": r"[?&](?:key|sig|(?:x-amz-|x-goog-)?signature)=([\w%+/=.-]{16,})",
    "a webhook's URL": r"(?:hooks\.slack\.com/services|discord\.com/api/webhooks)/([\w/-]{20,})",
    "a link that shares a whole trace": r"/public/([0-9a-f-]{36})/r\b",
    "an authorization header": rf"(?:bearer|authorization{_QUOTE}: ?{_QUOTE}(?:basic|token)) "
    r"([\w.~+/-]{12,}=*)",
    "a password or key": rf"(?:{_NAMES}){_QUOTE}(?: {{0,4}}[:=] {{0,4}}| is:? ){_QUOTE}{_VALUE}",
}
_BY_NAME = {kind: re.compile(pattern, re.IGNORECASE) for kind, pattern in _NAMED.items()}
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,6}-----")
_KEY_LINE = re.compile(r"(?:\s|\\{1,4}[nr]|(?:Proc-Type|DEK-Info):[ \w,-]+)*+([A-Za-z0-9+/=]{4,})")
_KEY_VARIABLE = re.compile(r"(?:KEY|TOKEN|SECRET|PASSWORD)$")
_PLACEHOLDER = re.compile(
    r"redacted|example|placeholder|your[_-]|xxxx|\*\*\*|\.\.\.|^[$%{<]|^[.~]/|^/[a-z]+/|://|[(\[]$",
    re.IGNORECASE,
)
_CODE = re.compile(r"[A-Za-z]*+\d?(?:[._-]++[A-Za-z]++\d?)++|(?=.*_)[A-Z_\d]++|[\d.:TZ-]++")
"""Such as self.oauth2_token, API_KEY_2 or a date."""


def credentials_in(text: str) -> Iterator[tuple[str, str]]:
    """The kind and the value of each. The surest come first."""
    for header in _PRIVATE_KEY.finditer(text):
        # Line by line, since a reduction may have kept some lines and a reply may quote others.
        end, is_first = header.end(), True
        while (line := _KEY_LINE.match(text, end)) and (len(line[1]) >= 16 or not is_first):
            if len(line[1]) >= 16 or line[1].endswith("="):
                yield "a private key", line[1]
            end, is_first = line.end(), False
    for match in _SHAPED.finditer(text):
        if len(set(match[0])) > 8 and not re.search("xxxx|XXXX|(?i:your[_-])", match[0]):
            yield list(_SHAPES)[(match.lastindex or 1) - 1], match[0]
    for kind, pattern in _BY_NAME.items():
        values = (match[1].rstrip(".:?") for match in pattern.finditer(text))
        yield from ((kind, value) for value in values if _looks_real(value))


def own_credentials() -> dict[str, str]:
    """The kind of each key in the environment, by its value. This finds keys of any shape."""
    return {
        value: f"the value of {name}"
        for name, value in os.environ.items()
        if _KEY_VARIABLE.search(name) and "PUBLIC" not in name
        if len(value) >= 12 and _looks_real(value)
    }


def replace_all(text: str, values: Sequence[str]) -> str:
    """A value gets the same stand-in everywhere, which is plain text in JSON, URLs and regexes."""
    for number, value in sorted(enumerate(values, 1), key=lambda pair: -len(pair[1])):
        text = text.replace(value, f"REDACTED_{number}")
    return text


def masked(text: str) -> str:
    values = [value for _, value in credentials_in(text)]
    values += [value for value in own_credentials() if value in text]
    return replace_all(text, list(dict.fromkeys(values)))


def _looks_real(value: str) -> bool:
    """Not a word, a name in code, or a blank to fill in."""
    has_digit_or_sign = re.search(r"[\d@#$%^+]|!.", value) and re.search("[A-Za-z]", value)
    is_jumbled = len(value) >= 20 and len(re.findall("[a-z][A-Z]", value)) > len(value) / 6
    is_plain = _PLACEHOLDER.search(value) or (_CODE.fullmatch(value) and not is_jumbled)
    return bool(has_digit_or_sign or is_jumbled) and value.isascii() and not is_plain
