from airflow_lakeflow_triggers.internals.overview import overview


def test_windows_are_counted_by_state(any_metadata):
    metadata = any_metadata
    metadata.deploy("""
        with LakeflowDag("daily", TumblingWindow("2026-01-01", "1d", "2026-01-05", max_concurrency=2)):
            task(lambda: None, task_id="work")()
    """)
    metadata.schedule(3)
    first, second = metadata.runs("daily")
    metadata.finish(first)
    metadata.finish(second, "failed")
    metadata.schedule()
    with metadata.session() as session:
        [shown] = overview(session)["windows"]
    assert (shown["state"], shown["counts"]) == ("failing", {"success": 1, "failed": 1, "pending": 2})
    metadata.clean()
    assert len(metadata.runs("daily")) == 1
