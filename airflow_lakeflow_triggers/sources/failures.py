"""A client's failure, as an error that names the connection, the cause and the remedy."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from airflow_lakeflow_triggers.errors import LakeflowError, SourceError
from airflow_lakeflow_triggers.redaction import without_secrets

CHECK_SIGN_IN = "Check its host, its port, its credentials and their rights."

_LONGEST_CAUSE = 600


@contextmanager
def failing_to(action: str, connection: Any, remedy: str = CHECK_SIGN_IN) -> Iterator[None]:
    """
    Reword whatever a connection's client raises in this block.

    :param action: What the block does, in words that follow "cannot".
    """
    try:
        yield
    except LakeflowError:
        raise
    except Exception as error:
        secrets = filter(None, (connection.password, connection.extra))
        cause = " ".join(without_secrets(f"{type(error).__name__}: {error}", secrets).split())
        raise SourceError(
            f'the connection "{connection.conn_id}" cannot {action} ({cause[:_LONGEST_CAUSE]}). {remedy}'
        ) from None


def refusal(connection: Any, field: str, reason: str) -> SourceError:
    """Return the error for a field of a connection that would otherwise be dropped."""
    return SourceError(f'the connection "{connection.conn_id}" sets {field}, {reason}')
