import re

import pytest
from fsspec.utils import glob_translate
from hypothesis import given
from hypothesis import strategies as st

from airflow_lakeflow_triggers.file_names import match_paths

PARTS = st.lists(st.sampled_from(["a", "*", "a*", "*b", "?", "[ab]", "**", "*a*b"]), min_size=1, max_size=4)
PATHS = st.lists(st.text("ab", min_size=1, max_size=3), min_size=1, max_size=4)


@given(PARTS, PATHS)
def test_globs_mean_what_they_do_to_fsspec(parts, names):
    glob, path = "/".join(parts), "/".join(names)
    expected = re.match(glob_translate(glob if "/" in glob else f"**/{glob}"), path)
    assert bool(match_paths(glob)(path)) == bool(expected)


@pytest.mark.timeout(20)  # Backtracking would take years.
@pytest.mark.parametrize(
    ("glob", "path"), [("*_" * 20 + "*.csv", "x_" * 120), ("**/a/" * 20 + "b", "a/" * 200 + "c")]
)
def test_glob_never_backtracks(glob, path):
    assert not match_paths(glob)(path)
