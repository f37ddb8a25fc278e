"""What can need an operator's attention, and who is asking."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

State = Literal["stopped", "failing", "warning", "holding", "starting", "ok", "paused"]

BROKEN = ("stopped", "failing")
ORDER = (*BROKEN, "warning", "holding", "starting", "ok", "paused")

KINDS = {
    "scheduler": "no scheduler",
    "triggerer": "no triggerer",
    "dag_processor": "no DAG processor",
    "import": "import error",
    "scheduling": "cannot be scheduled",
    "unwatched": "not watched",
    "source": "source error",
    "overdue": "overdue data",
    "runs": "failed runs",
    "windows": "failed or missing windows",
    "missing": "source not found",
    "unmatched": "unmatched files",
}
"""Each kind of problem, in a headline's words."""


class Problem(NamedTuple):
    """
    One thing that needs attention.

    :param kind: A key of ``KINDS``.
    :param detail: A traceback, for those who may see it.
    """

    kind: str
    state: State
    text: str
    remedy: str = ""
    detail: str | None = None


@dataclass(frozen=True)
class Reader:
    """
    What the one who asks may know. By default that is everything, as for those who can run a command.

    :param hidden: The DAGs that they may not read.
    :param sees_import_errors: Whether they may read the import errors of their own DAGs.
    :param sees_bundle_errors: Whether they may read those of a bundle's files that have no DAG yet.
    """

    hidden: Collection[str] = ()
    sees_import_errors: bool = True
    sees_bundle_errors: Callable[[str | None], bool] = lambda bundle: True


ANYONE = Reader()


def standing(problems: Sequence[Problem], state: State = "ok", reason: str | None = None) -> dict[str, Any]:
    """Return the fields that say how something stands: by its worst problem or, if it has none, as given."""
    worst_first = sorted(problems, key=lambda each: ORDER.index(each.state))
    if worst_first:
        state, reason = worst_first[0].state, worst_first[0].text
    return {"state": state, "reason": reason, "problems": [each._asdict() for each in worst_first]}
