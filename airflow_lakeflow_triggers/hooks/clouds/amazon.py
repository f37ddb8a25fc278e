"""S3 and SQS."""

import os
import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from airflow_lakeflow_triggers.errors import SourceError, import_extra
from airflow_lakeflow_triggers.hooks.clouds import RETRIES
from airflow_lakeflow_triggers.hooks.clouds.transport import Setting, transport_options
from airflow_lakeflow_triggers.hooks.naming import blaming_for_queue, connection_error, name_login
from airflow_lakeflow_triggers.sources.events import VISIBILITY_SECONDS, Message
from airflow_lakeflow_triggers.sources.stores.objects import Blob, ObjectStore

_USUAL_ENDPOINT = re.compile(r"https://s3(\.[a-z0-9-]+)?\.amazonaws\.com")
# AWS reserves these endings for buckets and access points that have endpoints and signatures of their own.
_DIRECTORY_BUCKETS = ("--x-s3", "--xa-s3")
_SPECIAL_BUCKETS = (*_DIRECTORY_BUCKETS, "--ol-s3", "--op-s3", "--table-s3", ".mrap")
# On who asks, how safely, and with what answer.
_SETTINGS_WITHOUT_EFFECT = {
    "retries",
    "max_pool_connections",
    "tcp_keepalive",
    "region_name",
    "signature_version",
}


def _hook(service: str, conn_id: str | None, **options: Any) -> Any:
    module = import_extra("airflow.providers.amazon.aws.hooks.base_aws", "amazon")
    hook = module.AwsBaseHook(conn_id, client_type=service, **options)
    settings = hook.conn_config
    has_a_key = settings.login or settings.password or settings.extra_config.get("aws_access_key_id")
    if has_a_key and not settings.aws_secret_access_key:
        # The hook would pass over it, and use the machine's identity.
        raise connection_error(
            conn_id, "has only half of an access key. Give its id and its secret, or neither."
        )
    return hook


def iceberg_identity(conn_id: str) -> dict[str, Any]:
    """Return a connection's identity as properties for pyiceberg, which would otherwise use the machine's."""
    session = _hook("glue", conn_id).get_session()
    keys = (found := session.get_credentials()) and found.get_frozen_credentials()
    names = ("client.access-key-id", "client.secret-access-key", "client.session-token")
    return {"client.region": session.region_name, **dict(zip(names, keys or (), strict=False))}


class S3Bucket:
    """One bucket."""

    conn_types = ("aws",)

    def __init__(self, url: str, conn_id: str | None) -> None:
        self.login, self._conn_id = name_login(conn_id), conn_id
        self._name = url.split("/")[2]
        self._hook = _hook("s3", conn_id)
        self._client = self._hook.conn
        self._config = self._client.meta.config
        self._is_directory_bucket = self._name.endswith(_DIRECTORY_BUCKETS)
        self.starts_at_a_key = not self._is_directory_bucket
        self._request = {"Bucket": self._name}
        if self._hook.service_config.get("requester_pays"):
            self._request["RequestPayer"] = "requester"

    def store(self, prefix: str) -> ObjectStore:
        """Return the objects under a prefix."""
        return ObjectStore(self, prefix)

    @cached_property
    def _credentials(self) -> Any:
        if (found := self._hook.get_session().get_credentials()) is None:
            raise connection_error(
                self._conn_id,
                "has no AWS credentials. Give conn_id, and put keys or a role in that connection.",
            )
        return found

    def _keys(self) -> dict[str, Any]:
        # botocore renews keys at least ten minutes before they expire, and obstore asks again five before this.
        keys = self._credentials.get_frozen_credentials()
        expires_at = datetime.now(UTC) + timedelta(minutes=9)
        return {
            "access_key_id": keys.access_key,
            "secret_access_key": keys.secret_key,
            "token": keys.token,
            "expires_at": expires_at,
        }

    @cached_property
    def _place(self) -> dict[str, str]:
        endpoint, region = self._client.meta.endpoint_url, self._client.meta.region_name
        is_given = bool(self._hook.conn_config.get_service_endpoint_url("s3"))
        if is_given or not _USUAL_ENDPOINT.fullmatch(endpoint):
            is_address = re.fullmatch(r"[\d.]+|.*:.*", urlsplit(endpoint).hostname or "")
            is_virtual = (self._config.s3 or {}).get("addressing_style") == "virtual" and not is_address
            # AWS's FIPS endpoints take a bucket only as part of the host's name.
            if is_virtual or self._config.use_fips_endpoint:
                endpoint = endpoint.replace("://", f"://{self._name}.", 1)
                style = {"aws_virtual_hosted_style_request": "true"}
            else:
                style = {}
            # Under both names, or the machine's AWS_ENDPOINT_URL_S3 would win.
            return {"aws_endpoint": endpoint, "aws_endpoint_url_s3": endpoint, "aws_region": region, **style}
        # Unlike the SDK, obstore does not follow a bucket to its region. Even a refusal names it.
        try:
            reply = self._client.head_bucket(Bucket=self._name)
        except self._client.exceptions.ClientError as error:
            reply = error.response
        return {"aws_region": reply["ResponseMetadata"]["HTTPHeaders"].get("x-amz-bucket-region", region)}

    def _needs_the_sdk(self) -> bool:
        """Return whether anything is set that obstore would not follow."""
        settings = self._hook.conn_config.extra_config.get("config_kwargs") or {}
        return bool(
            settings.keys() - _SETTINGS_WITHOUT_EFFECT
            or self._config.signature_version not in (None, "s3v4")
            or self._config.use_fips_endpoint
            or self._config.use_dualstack_endpoint
            or self._config.s3
            or self._hook.verify not in (None, True)
            or "RequestPayer" in self._request
            or self._name.endswith(_SPECIAL_BUCKETS)
        )

    def native(self) -> Any:
        from obstore.store import S3Store

        if self._needs_the_sdk():
            return None
        self._keys()
        place: Any = self._place
        options: Any = {"allow_http": place.get("aws_endpoint", "").startswith("http:")}
        if authorities := os.environ.get("AWS_CA_BUNDLE"):
            options["root_certificate"] = Path(authorities).read_bytes()
        keys: Any = self._keys
        return S3Store(
            self._name, config=place, credential_provider=keys, client_options=options, retry_config=RETRIES
        )

    def delta_options(self) -> dict[str, str]:
        """Return the same identity as options for deltalake."""
        if self._name.endswith(_SPECIAL_BUCKETS):
            raise SourceError(
                f"{self._name} is a directory bucket or a special access point, which deltalake is not set up for. "
                "Keep the table in a general purpose bucket."
            )
        options = transport_options(
            self._conn_id,
            self._client.meta.endpoint_url,
            self._config.proxies,
            Setting("verify", self._hook.verify),
            Setting("client_cert", self._config.client_cert),
        )
        if "RequestPayer" in self._request:
            options["aws_request_payer"] = "true"
        return self._delta_identity() | self._place | options

    def _delta_identity(self) -> dict[str, str]:
        signature = self._config.signature_version
        if signature is import_extra("botocore", "amazon").UNSIGNED:
            return {"aws_skip_signature": "true"}
        if signature not in (None, "s3v4", "v4"):
            raise connection_error(
                self._conn_id,
                'has a "signature_version" that deltalake cannot use. Remove it, or give "s3v4".',
            )
        keys = self._keys()
        options = {f"aws_{name}": keys[name] for name in ("access_key_id", "secret_access_key")}
        return options | ({"aws_session_token": keys["token"]} if keys["token"] else {})

    def list(self, prefix: str, start_after: str | None) -> Iterator[Blob]:
        pages = self._client.get_paginator("list_objects_v2")
        for page in pages.paginate(
            **self._request, Prefix=prefix, **({"StartAfter": start_after} if start_after else {})
        ):
            # An empty page has no Contents at all.
            for each in page.get("Contents", ()):
                yield Blob(each["Key"], each["Size"], each["LastModified"], each.get("ETag", ""))

    def head(self, key: str) -> Blob | None:
        try:
            found = self._client.head_object(**self._request, Key=key)
        except self._client.exceptions.ClientError as error:
            status = error.response["ResponseMetadata"]["HTTPStatusCode"]
            if status == 403:
                return self._find_by_listing(key)
            if status != 404:
                raise
            return None
        return Blob(key, found["ContentLength"], found["LastModified"], found.get("ETag", ""))

    def _find_by_listing(self, key: str) -> Blob | None:
        """Describe an object with no right but to list. Of the keys that begin so, it is the first."""
        first = next(self.list(key, None), None)
        return first if first and first.key == key else None

    def read(self, key: str) -> bytes:
        return bytes(self._client.get_object(**self._request, Key=key)["Body"].read())


class SqsQueue:
    """One queue."""

    def __init__(self, url: str, conn_id: str | None) -> None:
        host = urlsplit(url).netloc.split(".")
        self._client = _hook("sqs", conn_id, region_name=host[1] if host[0] == "sqs" else None).conn
        self._url, self._conn_id = url, conn_id

    def receive(self) -> list[Message]:
        # Without a wait, SQS asks only some of its servers, and may answer that a queue with messages is empty.
        with blaming_for_queue(self._conn_id):
            reply = self._client.receive_message(
                QueueUrl=self._url,
                MaxNumberOfMessages=10,
                WaitTimeSeconds=1,
                VisibilityTimeout=VISIBILITY_SECONDS,
            )
        return [
            Message(each["MessageId"], each["ReceiptHandle"], each["Body"])
            for each in reply.get("Messages", ())
        ]

    def delete(self, messages: Sequence[Message]) -> None:
        for start in range(0, len(messages), 10):
            entries = [
                {"Id": str(n), "ReceiptHandle": each.handle}
                for n, each in enumerate(messages[start : start + 10])
            ]
            with blaming_for_queue(self._conn_id):
                self._client.delete_message_batch(QueueUrl=self._url, Entries=entries)
