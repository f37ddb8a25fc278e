"""Signing in to an Azure storage account, with a ``wasb`` or an ``adls`` connection."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from airflow.sdk import Connection

from airflow_lakeflow_triggers.errors import import_extra
from airflow_lakeflow_triggers.hooks.naming import connection_error

_HOOKS = "airflow.providers.microsoft.azure.hooks"
# The hooks pass the rest of an extra to the SDK's client.
_SIGN_IN_SETTINGS = {
    *("connection_string", "shared_access_key", "account_key", "sas_token", "anon"),
    *("tenant_id", "client_secret_auth_config", "managed_identity_client_id", "workload_identity_tenant_id"),
    *("account_name", "account_host", "account_url"),
}
_NOT_READ_BY_THE_ADLS_HOOK = (
    "shared_access_key",
    "account_key",
    "sas_token",
    "anon",
    "client_secret_auth_config",
)
# The SDK's own pauses start at 15 s. The watcher's back-off covers a long outage, where it is on show.
_SHORT_PAUSES = {"initial_backoff": 0, "increment_base": 2, "random_jitter_range": 1}


@dataclass(frozen=True)
class Account:
    """
    A storage account.

    :param service: Its ``BlobServiceClient``.
    :param client_options: What the connection asks of a client, such as ``proxies``.
    """

    name: str
    service: Any
    client_options: dict[str, Any]

    @property
    def scope(self) -> str:
        """What a token is asked for."""
        return f"{self.client_options.get('audience', 'https://storage.azure.com').rstrip('/')}/.default"

    @property
    def queue_options(self) -> dict[str, Any]:
        """The options that hold for the account's queues too."""
        return _SHORT_PAUSES | {
            name: value for name, value in self.client_options.items() if name != "api_version"
        }


def open_account(conn_id: str | None, host: str) -> Account:
    """Sign in. ``host`` is the account's, if the URL names one."""
    if conn_id is None:
        if not host:
            raise _unknown_account(None)
        credential = import_extra("azure.identity", "azure").DefaultAzureCredential()
        return _account(_first_label(host), f"https://{host}", credential, {})

    connection = Connection.get(conn_id)
    # Old forms wrote a prefix before each name, and forms save what was left blank.
    extra = {
        name.removeprefix(f"extra__{connection.conn_type}__"): value
        for name, value in connection.extra_dejson.items()
        if value not in (None, "")
    }
    client = _provider_client(connection, extra)
    url, credential = urlsplit(client.url), client.credential
    name = client.account_name or _first_label(url.netloc)
    if name == "None":  # As the hooks write an account that the connection leaves out.
        name = extra.get("account_name") or _first_label(extra.get("account_host") or host)
        if not name:
            raise _unknown_account(conn_id)
        url = url._replace(netloc=host or url.netloc.replace("None", name, 1))
    if host and _first_label(host) != name:
        if not hasattr(credential, "get_token"):
            raise connection_error(conn_id, f"has a key for {name}, not for {host}. Use another.")
        name, url = _first_label(host), urlsplit(f"https://{host}")
    elif "account_host" in extra:
        url = url._replace(netloc=extra["account_host"])
    if hasattr(credential, "account_key"):
        credential = {"account_name": name, "account_key": credential.account_key}
    options = {setting: extra[setting] for setting in extra.keys() - _SIGN_IN_SETTINGS}
    return _account(name, url.geturl(), credential, options)


def _provider_client(connection: Connection, extra: dict[str, Any]) -> Any:
    conn_id = connection.conn_id
    if connection.conn_type != "adls":
        is_anonymous = str(extra.get("anon")).lower() == "true"
        return import_extra(f"{_HOOKS}.wasb", "azure").WasbHook(conn_id, public_read=is_anonymous).get_conn()
    if unread := [name for name in _NOT_READ_BY_THE_ADLS_HOOK if extra.get(name)]:
        raise connection_error(
            conn_id, f'has "{unread[0]}", which the type "adls" passes over. Make it of the type "wasb".'
        )
    return import_extra(f"{_HOOKS}.data_lake", "azure").AzureDataLakeStorageV2Hook(conn_id).get_conn()


def _account(name: str, url: str, credential: Any, options: dict[str, Any]) -> Account:
    blob = import_extra("azure.storage.blob", "azure")
    # Data Lake Storage and OneLake serve the same files as blobs, on another host.
    service = blob.BlobServiceClient(url.replace(".dfs.", ".blob.", 1), credential, **_SHORT_PAUSES | options)
    return Account(name, service, options)


def _first_label(host: str) -> str:
    return host.partition(".")[0]


def _unknown_account(conn_id: str | None) -> Exception:
    return connection_error(
        conn_id,
        "names no storage account. Name one in a connection, or write abfss://container@account-host/path.",
    )
