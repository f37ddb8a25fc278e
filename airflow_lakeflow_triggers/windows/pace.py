"""How far the scheduler runs ahead of a DAG whose windows wait at a gate."""

from datetime import timedelta

from airflow_lakeflow_triggers.specs.windows import TumblingWindow

# Windows created beyond those that can execute, so that each gate is in place before its turn comes.
_LOOKAHEAD = 6
# Room above the pace for windows that are cleared or started by hand.
_SPARE_RUNS = 64
_SOONEST_RETRY, _LATEST_RETRY = timedelta(seconds=2), timedelta(seconds=30)


def most_unfinished(spec: TumblingWindow) -> int:
    """Return how many scheduled windows may be unfinished at once."""
    executing = spec.max_concurrency
    for dag_id, needed in spec.needs(spec.grid.window(0)):
        if dag_id is None:
            # Windows closer together than this cannot wait for each other.
            executing = min(executing, 1 - spec.grid.index_from(needed.end))
    return executing + _LOOKAHEAD


def most_active(spec: TumblingWindow) -> int:
    """Return what the DAG's ``max_active_runs`` must be."""
    return most_unfinished(spec) + _SPARE_RUNS if spec.depends_on else spec.max_concurrency


def retry_after(stalled_for: timedelta) -> timedelta:
    """Return how soon to look again for room: at once in a moving backlog, and seldom behind a failure."""
    return min(max(stalled_for / 4, _SOONEST_RETRY), _LATEST_RETRY)
