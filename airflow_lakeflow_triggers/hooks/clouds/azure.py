"""Azure Blob Storage, Data Lake Storage and Storage queues."""

import json
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlsplit

from airflow_lakeflow_triggers.errors import import_extra
from airflow_lakeflow_triggers.hooks.clouds import RETRIES
from airflow_lakeflow_triggers.hooks.clouds.azure_account import open_account
from airflow_lakeflow_triggers.hooks.clouds.transport import Setting, transport_options
from airflow_lakeflow_triggers.hooks.naming import blaming_for_queue, name_login
from airflow_lakeflow_triggers.sources.events import VISIBILITY_SECONDS, Message
from airflow_lakeflow_triggers.sources.stores.blobs import BlobStore
from airflow_lakeflow_triggers.sources.stores.objects import Blob


class AzureContainer:
    """One container."""

    conn_types = ("wasb", "adls")
    # With a hierarchical namespace, a slash sorts before every other character.
    starts_at_a_key = False

    def __init__(self, url: str, conn_id: str | None) -> None:
        self.login, self._conn_id = name_login(conn_id), conn_id
        self._name, _, host = url.split("/")[2].partition("@")
        self._account = open_account(conn_id, host)
        self._service = self._account.service
        self._client = self._service.get_container_client(self._name)
        self._endpoint, _, query = self._service.url.partition("?")
        self._sas = getattr(self._service.credential, "signature", query).lstrip("?")

    def store(self, prefix: str) -> BlobStore:
        """Return the blobs under a prefix."""
        return BlobStore(self, prefix)

    def is_flat(self) -> bool:
        from azure.core.exceptions import HttpResponseError

        try:
            return not self._client.get_account_information().get("is_hns_enabled")
        except HttpResponseError:
            # Asking takes a right of its own, and OneLake does not answer.
            return False

    def _credential(self) -> dict[str, Any] | None:
        credential = self._service.credential
        if key := getattr(credential, "account_key", None):
            return {"access_key": key, "expires_at": None}
        if self._sas:
            return {"sas_token": self._sas, "expires_at": None}
        if hasattr(credential, "get_token"):
            token = credential.get_token(self._account.scope)
            return {"token": token.token, "expires_at": datetime.fromtimestamp(token.expires_on, UTC)}
        return None

    def native(self) -> Any:
        from obstore.store import AzureStore

        if self._account.client_options or self._credential() is None:
            return None
        config: Any = {"account_name": self._account.name, "endpoint": self._endpoint.rstrip("/")}
        options: Any = {"allow_http": self._endpoint.startswith("http:")}
        provider: Any = self._credential
        return AzureStore(
            self._name,
            config=config,
            credential_provider=provider,
            client_options=options,
            retry_config=RETRIES,
        )

    def delta_options(self) -> dict[str, str]:
        """Return the same identity as options for deltalake."""
        secret = {name: value for name, value in (self._credential() or {}).items() if name != "expires_at"}
        place = {"account_name": self._account.name, "endpoint": self._endpoint.rstrip("/")}
        given = self._account.client_options
        verify, certificate = (
            Setting(name, given.get(name)) for name in ("connection_verify", "connection_cert")
        )
        transport = transport_options(
            self._conn_id, self._endpoint, given.get("proxies"), verify, certificate
        )
        return place | transport | (secret or {"skip_signature": "true"})

    def list(self, prefix: str, start_after: str | None) -> Iterator[Blob]:
        for each in self._client.list_blobs(name_starts_with=prefix, include=["metadata"]):
            if not _is_folder(each):
                yield _describe(each.name, each)

    def head(self, key: str) -> Blob | None:
        from azure.core.exceptions import ResourceNotFoundError

        try:
            found = self._client.get_blob_client(key).get_blob_properties()
        except ResourceNotFoundError as error:
            if getattr(error, "error_code", None) == "ContainerNotFound":
                raise
            return None
        return None if _is_folder(found) else _describe(key, found)

    def read(self, key: str) -> bytes:
        return bytes(self._client.download_blob(key).readall())


def _describe(key: str, blob: Any) -> Blob:
    checksum = blob.content_settings.content_md5
    # An upload may keep the creation time, so without a checksum nothing shows that the content is the same.
    content = f"{bytes(checksum).hex()} {int(blob.creation_time.timestamp())}" if checksum else ""
    metadata = sorted((name.lower(), value or "") for name, value in (blob.metadata or {}).items())
    labels = json.dumps(metadata) if metadata else ""
    return Blob(key, blob.size, blob.last_modified, blob.etag, content, labels, blob.blob_type != "BlockBlob")


def _is_folder(blob: Any) -> bool:
    return any(name.lower() == "hdi_isfolder" for name in blob.metadata or ())


class AzureQueue:
    """One Storage queue, signed in to as the blobs are."""

    def __init__(self, url: str, conn_id: str | None) -> None:
        self._conn_id, host = conn_id, urlsplit(url).netloc
        # An emulator's host, unlike Azure's, does not name the account.
        account = open_account(conn_id, host.replace(".queue.", ".blob.") if ".queue." in host else "")
        credential = account.service.credential or urlsplit(account.service.url).query or None
        if hasattr(credential, "account_key"):
            credential = {"account_name": account.name, "account_key": account.service.credential.account_key}
        queue = import_extra("azure.storage.queue", "azure")
        self._client = queue.QueueClient.from_queue_url(url, credential, **account.queue_options)

    def receive(self) -> list[Message]:
        with blaming_for_queue(self._conn_id):
            found = self._client.receive_messages(
                messages_per_page=32, max_messages=32, visibility_timeout=VISIBILITY_SECONDS
            )
            return [Message(each.id, each.pop_receipt, each.content) for each in found]

    def delete(self, messages: Sequence[Message]) -> None:
        from azure.core.exceptions import HttpResponseError

        with blaming_for_queue(self._conn_id):
            for message in messages:
                try:
                    self._client.delete_message(message.id, message.handle)
                except HttpResponseError as error:
                    # With these, another copy of the watcher has received it since, and will delete it.
                    if error.status_code not in (400, 404):
                        raise
