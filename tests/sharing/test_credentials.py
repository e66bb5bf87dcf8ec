import json

import pytest

from mincontext_core.base.credentials import credentials_in, masked
from tests.sharing.cases import FAKE_KEY

RANDOM = "Zq7Lm2Xc9Vb4Nn8Kd3Wp5Rt1Hs6Yf0GjUe2Ao9Ii"
"""Every credential here is made up."""


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("Use {}.", FAKE_KEY),
        ("鍵は{}です", f"sk-ant-api03-{RANDOM}"),
        ("{}", "sk-lf-" + "1b9d6bcd-bbfd-4b2d-9b5d-ab8dfbbd4bed"),
        ("{}", f"lsv2_pt_{RANDOM}"),
        ("id={}", "AKIA" + RANDOM[:16].upper()),
        ("{}", "AIza" + RANDOM[:35]),
        ("{}", "ghp_" + RANDOM[:36]),
        ("{}", "xoxb-" + "1234567890-" + RANDOM),
        ("{}", "sk_" + "live_" + RANDOM),
        ("{}", "hf_" + RANDOM),
        ("{}", f"eyJ{RANDOM}.eyJ{RANDOM}.{RANDOM}"),
        ("first line\n{}", FAKE_KEY),
        ("-----BEGIN RSA PRIVATE " + "KEY-----\n{}\n-----END", RANDOM + "+/" + RANDOM),
        ("postgres://app:{}@db.internal/shop", "hunter22"),
        ("https://files.test/a?sv=1&sig={}&x=1", RANDOM),
        ("https://app.test/?access_token={}", RANDOM),
        ("https://smith.test/public/{}/r", "1b9d6bcd-bbfd-4b2d-9b5d-ab8dfbbd4bed"),
        ("Authorization: Bearer {}", RANDOM),
        ("Authorization: Basic {}", "YWRtaW46aHVudGVyMjI="),
        ('{{"db_password": "{}"}}', "Tr0ub4dor&3,x"),
        ("The admin password is {}.", "Winter2024!"),
        ("AWS_SECRET_ACCESS_KEY={}", f"{RANDOM[:20]}/{RANDOM[21:]}"),
        ("api-key: {}", "9f8e7d6c5b4a39281706f5e4d3c2b1a0"),
    ],
)
def test_a_credential_is_found_also_inside_json_text(template, secret):
    text = template.format(secret)
    assert {value for _, value in credentials_in(text)} == {secret}
    nested = json.dumps({"result": text}, ensure_ascii=False)
    assert json.loads(masked(nested)) == {"result": template.format("REDACTED_1")}


@pytest.mark.parametrize(
    "text",
    [
        "Your password is required. The secret is patience. The token is invalid.",
        "A risk-assessment-for-2024-and-beyond, with sk-learn-compatible-estimators-v2",
        "password: ********, api_key: <your key>, token=${GITHUB_TOKEN}, secret: YOUR_SECRET_1",
        "OPENAI_API_KEY=sk-xxxxxxxxxxxxxxxxxxxxxxxx1",
        "token = self.oauth2_token; password = get_password2(user); secret = config.secrets[0]",
        '{"password": {"type": "string"}, "max_token": 100000000, "next_page_token": "CiAKGjB9"}',
        "postgres://user:password@localhost:5432/shop and https://shop.test:8080/a@b",
        "The bearer of-this-letter. commit 9f8e7d6c5b4a39281706f5e4d3c2b1a09f8e7d6c",
        "Order 1b9d6bcd-bbfd-4b2d-9b5d-ab8dfbbd4bed, call_Zq7Lm2Xc9Vb4Nn8Kd3Wp5Rt1",
        "A file that starts with -----BEGIN PRIVATE KEY----- must never be shared.",
        pytest.param("token: " + "a_" * 10_000 + "?" + "token=" * 10_000 + "(", id="long"),
        "private_key: ~/.ssh/id_ed25519, token: 2024-05-01T10:00:00Z, password: REDACTED_1",
    ],
)
def test_ordinary_text_raises_no_alarm(text):
    assert list(credentials_in(text)) == []


def test_the_users_own_key_is_found_whatever_its_shape(monkeypatch):
    monkeypatch.setenv("GATEWAY_API_KEY", "k9f8e7d6c5b4a3")
    monkeypatch.setenv("LOCAL_API_KEY", "no-key-required")
    assert masked("k9f8e7d6c5b4a3, no-key-required") == "REDACTED_1, no-key-required"
