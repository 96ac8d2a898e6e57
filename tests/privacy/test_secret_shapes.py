"""Every key here is invented, and put together as the test runs so that no scanner takes it for a real one."""

import json

import pytest

from casereplay.privacy.secrets import json_without_secrets, text_without_secrets

BODY = "Zq7Lm2Xv9Rt4Bn6Kc8Wd1Hy3Jf5Gp0SaUe7Ti2O"
SHAPED = [
    *[prefix + BODY for prefix in ("sk-", "sk-proj-", "sk-ant-api03-", "sk_live_", "AIza", "lsv2_pt_", "ghp_")],
    *[prefix + BODY for prefix in ("github_pat_", "xoxb-12-", "ya29.", "hf_", "whsec_", "glpat-")],
    "AKIA" + BODY[:16].upper(),
    f"eyJ{BODY}.eyJ{BODY}.{BODY}",
    "-----BEGIN RSA " + f"PRIVATE KEY-----\n{BODY}\n{BODY}==\n-----END RSA PRIVATE KEY-----",
]


@pytest.mark.parametrize("secret", SHAPED)
def test_a_secret_is_known_by_its_shape_wherever_it_stands(secret):
    text, found = text_without_secrets(f"It failed with {secret} again.")
    assert text == f"It failed with [{next(iter(found))}] again."
    hidden = [{secret: 1}, json.dumps({"a": json.dumps([f"x\n{secret}"])}), json.dumps({"a": f"x\n{secret}"})[:-2]]
    cleaned, found = json_without_secrets(hidden)
    assert BODY[:12].lower() not in json.dumps(cleaned).lower()
    assert found.total() == 3
    assert json_without_secrets(cleaned) == (cleaned, {})


@pytest.mark.parametrize(
    ("text", "left"),
    [
        (f"Authorization: Bearer {BODY}", "Authorization: Bearer [token]"),
        ("Authorization: Bearer abc", "Authorization: Bearer [token]"),
        ("curl -H 'Authorization: Basic dXNlcjpwYXNzd29yZA=='", "curl -H 'Authorization: Basic [token]'"),
        ("postgres://app:p@ss1@db.test/loans", "postgres://app:[password]@db.test/loans"),
        ("https://a.test/?api_key=abc&page=2", "https://a.test/?api_key=[API key]&page=2"),
        (f"https://a.test/?sv=1&sig={BODY}%3D", "https://a.test/?sv=1&sig=[secret]"),
        ("Server=db;Pwd=letmein;Database=x", "Server=db;Pwd=[password];Database=x"),
        (f"export AWS_SECRET_ACCESS_KEY={BODY}/x", "export AWS_SECRET_ACCESS_KEY=[API key]"),
        ("{'password': 'two words', 'a': 1}", "{'password': '[password]', 'a': 1}"),
        ('cut {\\"client_secret\\": \\"abc\\", \\"a', 'cut {\\"client_secret\\": \\"[secret]\\", \\"a'),
        ("Cookie: sid=abc; theme=dark\nHost: a", "Cookie: [secret]\nHost: a"),
        ("<password>hunter22</password>", "<password>[password]</password>"),
        ("My password is hunter22.", "My password is [password]."),
    ],
)
def test_a_secret_in_text_is_known_by_what_comes_before_it(text, left):
    assert text_without_secrets(text)[0] == left
    assert text_without_secrets(left) == (left, {})


@pytest.mark.parametrize(
    "name",
    ["api_key", "X-Api-Key", "apiKey", "OPENAI_API_KEY", "Authorization", "token", "githubToken", "password", "cookie"],
)
def test_a_secret_in_json_is_known_by_its_name(name):
    secret = "f00dfeed42"
    for held in ({name: secret}, {name: [secret]}, [name, secret], {"key": name, "value": {"stringValue": secret}}):
        cleaned, found = json_without_secrets(held)
        assert secret not in json.dumps(cleaned)
        assert found.total() == 1


def test_a_secret_named_once_is_taken_out_where_it_is_echoed():
    cleaned, found = json_without_secrets(["Wrong key f00dfeed42."], context={"headers": {"api-key": "f00dfeed42"}})
    assert cleaned == ["Wrong key [API key]."]
    assert found == {"API key": 1}


def test_one_secret_has_one_placeholder_under_any_name():
    cleaned, _ = json_without_secrets([{"access_token": BODY}, {"api_key": BODY, "Authorization": f"Bearer {BODY}"}])
    assert cleaned == [{"access_token": "[token]"}, {"api_key": "[token]", "Authorization": "Bearer [token]"}]


def test_two_secret_keys_of_an_object_stay_two():
    cleaned, _ = json_without_secrets({f"sk-{BODY}": 1, f"sk-{BODY}2": 2})
    assert list(cleaned.values()) == [1, 2]


def test_ordinary_data_is_left_alone():
    ordinary = {
        "max_tokens": 100,
        "idempotency_key": "7c9e6679-7425-40de-944b-e07fc1f90ae7",
        "author": "a.n.other-1970",
        "sort_key": "2025-01-01#L1",
        "next_page_token": BODY,
        "nextToken": BODY,
        "card_token": "tok_1234567890",
        "authorization": "approved",
        "prior_authorization": "PA-2025-000123x",
        "auth": "AUTH-20250001",
        "credentials": "MD, FACP",
        "secret": False,
        "password": "",
        "key": "customer_id",
        "schema": {"properties": {"password": {"type": "string"}}, "required": ["password", "address_line1"]},
        "texts": [
            "Password: must be changed. The password is wrong. Bearer bonds are paid to the bearer immediately.",
            "A risk-assessment-2025-for-the-task-force, Basic Comprehensive cover, sk-learn-compatible-models",
            "https://a.test:8443/x?user=a@b.test&pageToken=abcdef123456 max_tokens=100",
            '{ "password":null,  "fee": 1.50 }',
        ],
    }
    assert json_without_secrets(ordinary) == (ordinary, {})
