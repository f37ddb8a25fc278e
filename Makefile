# Every target sets up what it needs, given only Python 3.11 or later.
PYTHON ?= python3
export AWS_EC2_METADATA_DISABLED = true
export DO_NOT_TRACK = true

UNIT = -m "not servers" --ignore tests/e2e

.PHONY: demo test test-all test-lowest test-3.14 lint bench constraints reference

demo: .venv/ready
	.venv/bin/python -m demo $(if $(KEEP),--keep)

test: .venv/ready
	.venv/bin/pytest $(UNIT) --numprocesses 2 --dist loadfile
	.venv/bin/pytest -m "not servers" tests/e2e --numprocesses 6 --dist loadgroup

test-all: .venv/ready .venv-all/ready
	.ci/install-servers
	.venv-all/bin/pytest -m servers --numprocesses 3 --dist loadfile --durations 15

test-lowest: .venv-lowest/ready
	.venv-lowest/bin/pytest $(UNIT)

test-3.14: .venv-3.14/ready
	.venv-3.14/bin/pytest $(UNIT)

bench: .venv/ready .venv-all/ready
	.ci/install-servers
	[ -x .servers/dagster/bin/dagster-daemon ] || { .venv-all/bin/uv venv --quiet --clear --python .venv-all/bin/python .servers/dagster \
		&& .venv-all/bin/uv pip install --quiet --python .servers/dagster 'dagster>=1.13,<2'; }
	.venv-all/bin/python -m benchmarks $(ONLY)

lint: .venv-all/ready
	.venv-all/bin/ruff check
	.venv-all/bin/ruff format --check
	.venv-all/bin/mypy
	.venv-all/bin/lint-imports --no-logo

reference: .venv/ready
	AIRFLOW_HOME=.venv/airflow .venv/bin/python -m tests.manual.reference

constraints: .venv/bin/uv
	.venv/bin/uv pip compile --quiet --all-extras --group all --no-annotate --no-header \
		--python-version 3.11 --universal --output-file constraints.txt pyproject.toml

# The cloud providers slow every start of Airflow, so they get an environment of their own.
.venv/ready .venv-3.14/ready: INSTALL = --group test
.venv-all/ready: INSTALL = --group all --all-extras --requirements pyproject.toml

%/ready: %/bin/uv pyproject.toml constraints.txt
	$< pip install --quiet --compile-bytecode --python $* --constraints constraints.txt --editable . $(INSTALL)
	touch $@

# Every requirement, and every extra's, is pinned at its floor. Floors that cannot go together fail here.
.venv-lowest/ready: .venv-lowest/bin/uv pyproject.toml
	$< pip compile --quiet --python $(@D) --all-extras --no-deps --resolution lowest --upgrade \
		--output-file $(@D)/floors.txt pyproject.toml
	$< pip install --quiet --python $(@D) --requirements $(@D)/floors.txt --editable . --group test
	touch $@

.venv-3.14/bin/uv:
	micromamba create --quiet --yes --prefix $(CURDIR)/.venv-3.14 --channel conda-forge python=3.14 uv

.PRECIOUS: %/bin/uv
%/bin/uv:
	$(PYTHON) -m venv $*
	$*/bin/pip install --quiet uv
