"""Errors that name the connection at fault."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

from airflow.sdk import Connection

from airflow_lakeflow_triggers.errors import LakeflowError, SourceError
from airflow_lakeflow_triggers.sources.stores.base import cause_of

# Any other type, such as "generic", may hold anything.
_TYPES_OF_ONE_SERVICE = {
    *("aws", "google_cloud_platform", "databricks"),
    *("wasb", "adls", "azure", "azure_data_lake", "azure_data_factory", "azure_fileshare"),
    *("sftp", "ssh", "ftp", "ftps", "samba"),
}


def name_login(conn_id: str | None) -> str:
    """Say whose identity was used."""
    return f'the connection "{conn_id}"' if conn_id else "the machine's own login (there is no conn_id)"


def connection_error(conn_id: str | None, problem: str) -> SourceError:
    """Return an error whose sentence begins with the connection."""
    return SourceError(f"{name_login(conn_id)} {problem}")


@contextmanager
def blaming(
    conn_id: str | None,
    problem: str = "cannot be used",
    remedy: str = "Check that it exists, and each of its fields.",
) -> Iterator[None]:
    """Turn the error of a provider or a library into one that names the connection."""
    try:
        yield
    except LakeflowError:
        raise
    except Exception as error:
        raise connection_error(conn_id, f"{problem} ({cause_of(error)}). {remedy}") from error


def blaming_for_queue(conn_id: str | None) -> AbstractContextManager[None]:
    """Do the same around a request to a queue."""
    remedy = "Check the queue's URL, and the right to receive and delete its messages."
    return blaming(conn_id, "cannot use the queue", remedy)


def check_type(connection: Connection, expected: Sequence[str]) -> None:
    """Refuse a connection that is meant for another service, whose fields would be misread or passed over."""
    if connection.conn_type in _TYPES_OF_ONE_SERVICE.difference(expected):
        raise connection_error(
            connection.conn_id,
            f'is of the type "{connection.conn_type}", which cannot sign in here. Use one of the type '
            f'"{expected[0]}".',
        )
