# Every target sets up what it needs, given only Python. uv finds the version in .python-version, or fetches it.
UV = .venv-uv/bin/uv
export AWS_EC2_METADATA_DISABLED = true
export DO_NOT_TRACK = true

UNIT = -m "not servers" --ignore tests/e2e

.PHONY: demo test test-all test-lowest lint bench constraints reference

demo: .venv/ready
	.venv/bin/python -m demo $(if $(KEEP),--keep)

test: .venv/ready
	.venv/bin/pytest $(UNIT) --numprocesses 2 --dist loadfile
	.venv/bin/pytest -m "not servers" tests/e2e --numprocesses 6 --dist loadgroup

test-all: .venv/ready .venv-all/ready
	.ci/install-servers
	.venv-all/bin/pytest -m servers --numprocesses 3 --dist loadfile --no-loadscope-reorder --durations 15

test-lowest: .venv-lowest/ready
	.venv-lowest/bin/pytest $(UNIT)

bench: .venv/ready .venv-all/ready
	.ci/install-servers
	[ -x .servers/dagster/bin/dagster-daemon ] || { $(UV) venv --quiet --clear .servers/dagster \
		&& $(UV) pip install --quiet --python .servers/dagster 'dagster>=1.13,<2'; }
	.venv-all/bin/python -m benchmarks $(ONLY)

lint: .venv-all/ready
	.venv-all/bin/ruff check
	.venv-all/bin/ruff format --check
	.venv-all/bin/mypy
	.venv-all/bin/lint-imports --no-logo

reference: .venv/ready
	AIRFLOW_HOME=$(CURDIR)/.venv/airflow .venv/bin/python -m tests.manual.reference

constraints: $(UV)
	$(UV) pip compile --quiet --upgrade --all-extras --group all --no-annotate --no-header \
		--universal --output-file constraints.txt pyproject.toml >/dev/null

# The cloud providers slow every start of Airflow, so they get an environment of their own.
.venv/ready: INSTALL = --group test
.venv-all/ready: INSTALL = --group all --all-extras --requirements pyproject.toml

%/ready: $(UV) .python-version pyproject.toml constraints.txt
	$(UV) venv --quiet --clear $*
	$(UV) pip install --quiet --compile-bytecode --python $* --constraints constraints.txt --editable . $(INSTALL)
	touch $@

# Every requirement, and every extra's, is pinned at its floor. Floors that cannot go together fail here.
.venv-lowest/ready: $(UV) .python-version pyproject.toml
	$(UV) venv --quiet --clear $(@D)
	$(UV) pip compile --quiet --python $(@D) --all-extras --no-deps --resolution lowest \
		--output-file $(@D)/floors.txt pyproject.toml
	$(UV) pip install --quiet --python $(@D) --requirements $(@D)/floors.txt --editable . --group test
	touch $@

$(UV):
	python3 -m venv .venv-uv
	.venv-uv/bin/pip install --quiet uv
