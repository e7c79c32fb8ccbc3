# The first Python on PATH that is new enough.
PYTHON ?= $(shell for python in python3 python3.13 python3.12 python3.11; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$python && break; done)
PORT ?= 8000
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt

.PHONY: run demo test soak bench-placement bench-queue bench-billing bench-tenant-metrics bench-delivery bench-agent fuzz-promql compare-promql lint format constraints

run: .venv/.runtime
	@exec $(BIN)/python manage.py up --port $(PORT) $(ARGS)

demo: .venv/.runtime
	@exec $(BIN)/python manage.py up --demo --port $(PORT) $(ARGS)

test: .venv/.test
	$(BIN)/python -m tests.suite $(ARGS)

# A dead node and a dead API server, in real time, on the lab's two clusters.
soak: .venv/.test
	$(BIN)/python -m tests.support.production_stack $(BIN)/python -m pytest -m soak $(ARGS)

# TRACES is a folder that holds the openb_*.csv files: docs/placement.md says where to get them.
bench-placement: .venv/.test
	$(BIN)/python -m tests.benchmarks.placement $(TRACES) $(ARGS)

bench-queue bench-billing: bench-%: .venv/.test
	GSHARE_TEST_TRACES=$(TRACES) $(BIN)/python -m tests.support.production_stack \
		$(BIN)/python -m pytest --quiet --capture no tests/benchmarks/$*.py $(ARGS)

bench-delivery: .venv/.test
	$(BIN)/python -m pytest --quiet --capture no tests/benchmarks/delivery.py $(ARGS)

bench-agent: .venv/.test
	$(BIN)/python -m pytest --quiet --capture no tests/benchmarks/agent.py $(ARGS)

# The PromQL rewriter against real Prometheus servers, for longer than `make test` has time for.
fuzz-promql: .venv/.test
	$(INSTALL) atheris
	$(BIN)/python -m tests.tenant_metrics.promql.fuzz -max_total_time=600 $(ARGS)

compare-promql: .venv/.test
	GSHARE_TEST_QUERIES=5000 $(BIN)/python -m pytest tests/tenant_metrics/promql -k generated $(ARGS)

bench-tenant-metrics: .venv/.test
	$(BIN)/python -m pytest --quiet --capture no tests/benchmarks/tenant_metrics.py $(ARGS)
	$(BIN)/python -m tests.support.production_stack \
		$(BIN)/python -m pytest --quiet --capture no tests/benchmarks/tenant_metrics.py $(ARGS)

lint: export GSHARE_DATA_DIR := $(CURDIR)/.venv/lint-data
lint: .venv/.lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python manage.py makemigrations --check --dry-run

format: .venv/.lint
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

# Pin what is installed now, so upgrade the packages in .venv first. kombu pins packaging itself, and the
# newest soupsieve refuses Debian 12's Python.
constraints: .venv/.test .venv/.lint
	$(BIN)/python -m pip freeze --exclude-editable --exclude packaging --exclude soupsieve >constraints.txt

$(BIN)/pip:
	@test -n "$(PYTHON)" || { echo "gShare needs Python 3.11 or later. Name one: make run PYTHON=/path/to/python"; exit 1; }
	$(PYTHON) -m venv .venv

.venv/.runtime: requirements.txt constraints.txt pyproject.toml | $(BIN)/pip
	@echo "Installing gShare into .venv. The first time takes a minute or two."
	@$(INSTALL) -e .
	@touch $@

.venv/.test .venv/.lint: .venv/.%: requirements-%.txt .venv/.runtime
	$(INSTALL) -r $<
	@touch $@
