"""Secrets are read from real Airflow connections, and are all made up."""

import json
from base64 import b64encode, urlsafe_b64encode
from hashlib import sha512
from urllib.parse import quote, quote_plus

import pytest
from airflow.sdk import Connection
from airflow.sdk._shared.secrets_masker import reset_secrets_masker
from hypothesis import given
from hypothesis import strategies as st

from airflow_lakeflow_triggers.internals.supervisor import redact, withhold_secrets
from airflow_lakeflow_triggers.redaction import without_secrets

PASSWORD = "pä's\\ w/rd&7"
TOKEN = b64encode(sha512(b"token").digest()).decode()
LINES = [b64encode(sha512(bytes([number])).digest()[:48]).decode() for number in range(4)]
KEY = "\n".join(["-----BEGIN PRIVATE KEY-----", *LINES, "-----END PRIVATE KEY-----"])


@pytest.fixture
def read_connection(monkeypatch):
    def read(password=None, indent=None, **extra):
        fields = {"conn_type": "generic", "password": password, "extra": json.dumps(extra, indent=indent)}
        monkeypatch.setenv("AIRFLOW_CONN_SECRET", json.dumps(fields))
        return Connection.get("secret").extra_dejson

    yield read
    reset_secrets_masker()


@pytest.mark.parametrize(
    "spelling",
    [
        PASSWORD,
        PASSWORD.upper(),
        quote(PASSWORD),
        quote(PASSWORD, safe=""),
        quote_plus(PASSWORD),
        repr(PASSWORD)[1:-1],
        repr(PASSWORD.encode())[2:-1],
        json.dumps(PASSWORD)[1:-1],
        PASSWORD.encode().hex(),
    ],
)
def test_altered_password_is_masked(read_connection, spelling):
    read_connection(PASSWORD)
    assert redact(f"refused <{spelling}> twice") == "refused <***> twice"


@pytest.mark.parametrize("login", ["a", "ab", "abc"])
@pytest.mark.parametrize("encode", [b64encode, urlsafe_b64encode])
def test_password_within_base64_is_masked(read_connection, login, encode):
    read_connection(PASSWORD)
    encoded = encode(f"{login}:{PASSWORD}".encode()).decode()
    before, after = redact(encoded).split("***")
    assert len(before) <= len(login) + 3
    assert len(after.rstrip("=")) <= 1


@pytest.mark.parametrize("part", [LINES[2], LINES[1][7:30], repr(KEY)[40:150], " ".join(LINES)])
def test_part_of_a_key_is_masked(read_connection, part):
    read_connection(private_key=KEY)
    assert redact(f"bad private key: {part}.").replace("\\n", " ").strip("* .") == "bad private key:"


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    "extra",
    [
        {"account_key": TOKEN},
        {"client": {"pkey": [TOKEN]}},
        {
            "connection_string": f"AccountName=shopaccount2027;AccountKey={TOKEN};BlobEndpoint=http://127.0.0.1:1"
        },
        {"sas_token": f"sv=2027-01-01&sig={quote(TOKEN, safe='')}"},
        {"uri": f"postgresql://shopaccount2027:{quote(TOKEN, safe='')}@127.0.0.1:1/shop"},
        {"keyfile_dict": json.dumps({"project_id": "shopaccount2027", "private_key": TOKEN})},
    ],
)
def test_secret_in_an_extra_is_masked_and_what_stands_beside_it_is_not(read_connection, extra, indent):
    read_connection(indent=indent, region_name="eu-central-1", private_key_file="/opt/airflow/key", **extra)
    harmless = "shopaccount2027 in eu-central-1 at http://127.0.0.1:1 from /opt/airflow/dags"
    assert redact(f"{harmless}: {TOKEN[5:40]}") == f"{harmless}: ***"


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("sftp://me:pw/x@host/in", "sftp://***@host/in"),
        ("https://abc@host/in", "https://***@host/in"),
        ("GET /in?sv=1&sig=abc failed", "GET /in?*** failed"),
        ("Server=db;Pwd=abc;", "Server=db;Pwd=***;"),
        ("Bearer abcdefghijklmnopqrstuvwxyz expired", "Bearer *** expired"),
    ],
)
def test_secret_that_no_connection_has_is_known_by_its_place(text, masked):
    assert redact(text) == masked


@pytest.mark.parametrize(
    "text",
    ["sftp://me@host:22/in", "abfss://in@shop.dfs.core.windows.net/day=1", "Basic authentication failed"],
)
def test_plain_location_is_left_alone(text):
    assert redact(text) == text


def test_password_that_looks_like_settings_is_masked_whole(read_connection):
    read_connection("a=1;key=2", no_host_key_check="false")
    assert redact("a=1;key=2 is false") == "*** is false"


def test_data_loses_only_a_whole_secret(read_connection):
    read_connection("orders-of-the-year-77")
    assert withhold_secrets("orders-of-the-year, orders-of-the-year-77", "-") == "orders-of-the-year, -"


@given(st.text(st.characters(categories=["L", "N", "P"], exclude_characters="*"), min_size=5, max_size=40))
def test_no_password_survives(secret):
    assert without_secrets(f"\0{secret}\0", [secret]) == "\0***\0"
