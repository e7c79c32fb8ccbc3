# The first Python on PATH that is new enough.
PYTHON ?= $(shell for python in python3 python3.13 python3.12 python3.11; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$python && break; done)
PORT ?= 8000
KUBECTL ?= kubectl
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
PYTEST := $(BIN)/python -m pytest
WITH_STORES := $(BIN)/python -m tests.support.production_stack

.PHONY: run demo test test-quick soak bench-placement bench-lending bench-queue bench-billing bench-reports bench-tenant-metrics bench-delivery bench-agent fuzz-promql compare-promql lint format constraints
.PHONY: test-gpu docs reference pictures soak-chaos soak-install fuzz-api check-examples check-pages bench bench-files bench-resending bench-resuming bench-sandbox bench-submitting bench-class
.PHONY: deploy-monitoring deploy-dashboards monitoring-manifests keep-umask

run: .venv/.runtime
	@exec $(BIN)/python manage.py up --port $(PORT) $(ARGS)

demo: .venv/.runtime
	@exec $(BIN)/python manage.py up --demo --port $(PORT) $(ARGS)

test: .venv/.test
	$(BIN)/python -m tests.suite $(ARGS)

test-quick: .venv/.test
	$(PYTEST) --quick --quiet --numprocesses 2 $(ARGS)

# PyTorch takes gigabytes, so it is installed only where there is a card, and apart from gShare's own packages.
test-gpu: TORCH ?= torch
test-gpu: .venv/.test
	@if nvidia-smi -L 2>/dev/null | grep -q '^GPU'; then \
		bin=.venv/gpu/bin && $(BIN)/python -m venv .venv/gpu && \
		$$bin/python -m pip install --quiet -c constraints.txt -e . -r requirements-test.txt && \
		$$bin/python -m pip install --quiet $(TORCH) || exit; \
	fi; $${bin:-$(BIN)}/python -m pytest --verbose tests/gpu/real_cards.py $(ARGS)

# Outages in real time. Run it in the lab: SECOND_CLUSTER=1 tests/on-lab make soak
soak: OWN_TARGETS = tests/chaos tests/install tests/site/test_api_fuzz.py tests/browser/test_accessibility.py
soak: .venv/.test
	$(BIN)/python -m tests.suite -m soak $(addprefix --ignore=,$(OWN_TARGETS)) $(ARGS)

soak-chaos: .venv/.test
	tests/on-lab $(PYTEST) -m soak --capture no tests/chaos $(ARGS)

soak-install: .venv/.test
	trap 'tests/install/images/build remove' EXIT; \
		ONCE_UP=tests/install/images/build tests/on-lab $(PYTEST) -m soak --capture no tests/install $(ARGS)

fuzz-api: .venv/.test
	unshare --net sh -c 'ip link set lo up && exec "$$@"' sh \
		$(WITH_STORES) $(PYTEST) -m soak --capture no tests/site/test_api_fuzz.py $(ARGS)

check-examples: .venv/.test
	$(PYTEST) -m 'soak or not soak' tests/examples $(ARGS)

check-pages: .venv/.test
	$(PYTEST) -m soak --capture no tests/browser/test_accessibility.py $(ARGS)

# docs/develop/benchmarks.md has the method and the figures.
bench: .venv/.test .venv/peer/.installed
	ADD_IMAGE=tests/benchmarks/peer GSHARE_TEST_PEER=$(CURDIR)/.venv/peer tests/on-lab $(WITH_STORES) \
		$(PYTEST) --quiet --capture no $(addprefix tests/benchmarks/,starts.py answers.py gateway.py sweeps.py) $(ARGS)

# TRACES is a folder that holds the openb_*.csv files: docs/develop/placement.md says where to get them.
bench-placement: .venv/.test
	$(BIN)/python -m tests.benchmarks.placement $(TRACES) $(ARGS)

bench-queue bench-billing bench-reports bench-submitting: bench-%: .venv/.test
	GSHARE_TEST_TRACES=$(TRACES) $(WITH_STORES) $(PYTEST) --quiet --capture no tests/benchmarks/$*.py $(ARGS)

bench-lending: .venv/.test
	$(BIN)/python -m tests.benchmarks.lending $(ARGS)

bench-delivery: .venv/.test
	$(PYTEST) --quiet --capture no tests/benchmarks/delivery.py $(ARGS)

bench-files bench-resending: bench-%: .venv/.test
	$(PYTEST) --quiet --capture no tests/benchmarks/$*.py $(ARGS)

bench-resuming: .venv/.test
	tests/on-lab $(PYTEST) --quiet --capture no tests/benchmarks/resuming.py $(ARGS)

bench-class: .venv/.test
	tests/on-lab $(WITH_STORES) $(PYTEST) --quiet --capture no tests/benchmarks/class_link.py $(ARGS)

bench-sandbox: .venv/.test
	$(PYTEST) --quiet --capture no tests/benchmarks/sandbox.py $(ARGS)

bench-agent: .venv/.test
	$(PYTEST) --quiet --capture no tests/benchmarks/agent.py $(ARGS)

# Needs GCC for both machines: on Debian for x86-64, gcc and gcc-aarch64-linux-gnu.
keep-umask: FOLDER ?= apps/runtimes/kubernetes/session_files
keep-umask: MACHINES ?= x86_64 aarch64
keep-umask: SOURCE = apps/runtimes/kubernetes/session_files/keep_umask.c
keep-umask:
	for machine in $(MACHINES); do \
		$$machine-linux-gnu-gcc -Os -Wall -Werror -shared -fPIC -nostdlib -fno-stack-protector -s \
			-Wl,--build-id=0x$$(sha256sum $(SOURCE) | cut -c-64),-z,noseparate-code,-z,norelro \
			-o $(FOLDER)/keep-umask-$$machine.so $(SOURCE) || exit; done

# The PromQL rewriter against real Prometheus servers, for longer than `make test` has time for.
fuzz-promql: .venv/.test
	$(INSTALL) atheris
	$(BIN)/python -m tests.metrics.promql.fuzz -max_total_time=600 $(ARGS)

compare-promql: .venv/.test
	GSHARE_TEST_QUERIES=5000 $(PYTEST) tests/metrics/promql -k generated $(ARGS)

bench-tenant-metrics: RUN = $(PYTEST) --quiet --capture no tests/benchmarks/tenant_metrics.py $(ARGS)
bench-tenant-metrics: .venv/.test
	$(RUN); on_sqlite=$$?; $(WITH_STORES) $(RUN) && exit $$on_sqlite

# docs/operate/monitoring.md explains OVERLAY, GSHARE_URL and GSHARE_METRICS_TOKEN.
# The token goes through a pipe, to stay out of the list of processes.
deploy-monitoring:
ifdef GSHARE_URL
	@printf %s "$$GSHARE_URL" | grep -Eqx 'https?://[][A-Za-z0-9.:-]+/?' || \
		{ echo "GSHARE_URL has to be like https://gshare.example.org, with no path."; exit 1; }
	@test -n "$$GSHARE_METRICS_TOKEN" || { echo "Export gShare's GSHARE_METRICS_TOKEN too."; exit 1; }
	$(KUBECTL) get namespace monitoring >/dev/null 2>&1 || $(KUBECTL) apply -f deploy/monitoring/stack/namespace.yaml
	printf %s "$$GSHARE_METRICS_TOKEN" | $(KUBECTL) create secret generic gshare-metrics -n monitoring \
		--from-file=token=/dev/stdin --from-literal=targets.yaml='[{targets: ["$(GSHARE_URL)"]}]' \
		--dry-run=client -o yaml | $(KUBECTL) apply --server-side --force-conflicts -f -
endif
	$(KUBECTL) apply $(if $(OVERLAY),-k "$(OVERLAY)",-f deploy/monitoring/monitoring-stack.yaml)
	$(KUBECTL) get endpointslices,nodes -n default \
		-o go-template-file=deploy/monitoring/stack/api-server-policy.tmpl | $(KUBECTL) apply -f -
	if $(KUBECTL) get crd ciliumnetworkpolicies.cilium.io >/dev/null 2>&1; then \
		$(KUBECTL) apply -f deploy/monitoring/stack/cilium-policy.yaml; fi

deploy-dashboards: GRAFANA_NAMESPACE ?= monitoring
deploy-dashboards:
	$(KUBECTL) kustomize --load-restrictor LoadRestrictionsNone deploy/monitoring/grafana | \
		$(KUBECTL) apply --server-side -n $(GRAFANA_NAMESPACE) -f -

# After a change to the stack, its counters or the rules. A test fails while either file is stale.
monitoring-manifests:
	stack=$$($(KUBECTL) kustomize deploy/monitoring) && printf '%s\n' \
		'# Generated by `make monitoring-manifests`, from kustomization.yaml and the files that it names.' \
		"$$stack" >deploy/monitoring/monitoring-stack.yaml
	counters=$$($(KUBECTL) create configmap gshare-dcgm-counters --dry-run=client -o yaml \
		--from-file=dcgm-metrics.csv=deploy/monitoring/dcgm-counters.csv) && printf '%s\n' \
		'# Generated by `make monitoring-manifests`, from ../dcgm-counters.csv. The GPU Operator wants this key.' \
		"$$counters" >deploy/monitoring/talos/dcgm-counters.yaml

lint: export GSHARE_DATA_DIR := $(CURDIR)/.venv/lint-data
lint: .venv/.lint docs
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python manage.py makemigrations --check --dry-run

# The manual, in site/. A broken link or anchor fails it.
docs: .venv/.lint
	$(BIN)/mkdocs build --strict

# After a change to a setting, a command, a route, a policy field or a series. A test fails while a table is stale.
reference: .venv/.test
	$(BIN)/python -m manual

# Follows docs/tutorial.md in Chromium, and renews docs/images.
pictures: .venv/.test
	$(PYTEST) --quiet tests/browser/pictures.py $(ARGS)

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

# JupyterHub, apart from gShare's own packages. Its proxy takes Node.js.
.venv/peer/.installed: tests/benchmarks/peer/requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check -r $<
	npm install --silent --prefix $(@D) configurable-http-proxy@5
	@touch $@

.venv/.test .venv/.lint: .venv/.%: requirements-%.txt .venv/.runtime
	$(INSTALL) -r $<
	@touch $@
