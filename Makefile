PYTHON ?= python3
BIN := .venv/bin
# Many images set it. Every broker and command that a test starts would then compile all of its imports again.
unexport PYTHONDONTWRITEBYTECODE

STUDIO := broker/studio
BUNDLE := broker/waypost_broker/edges/studio/bundle/index.html
API_TYPES := $(STUDIO)/src/api/openapi.d.ts
PACKAGES := $(STUDIO)/node_modules/.package-lock.json
PYTHONS := $(foreach version,3.11 3.12 3.13,.venv/python$(version)/bin/python)
# Node is pinned with the other tools, so the machine needs none.
NPM := PATH="$(CURDIR)/$(BIN):$$PATH" npm --prefix $(STUDIO) --loglevel error

.PHONY: setup studio demo test test-install pythons lint lint-python lint-studio wheel chaos bench load \
	protos baseline pin version

setup: .venv/ready

.venv/ready: pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --requirement requirements-dev.txt --editable .
	touch $@

studio: $(BUNDLE)

$(PACKAGES): $(STUDIO)/package-lock.json | setup
	$(NPM) ci --ignore-scripts

# Folders are listed too: removing a file changes only its folder.
$(BUNDLE): $(PACKAGES) $(STUDIO)/index.html $(STUDIO)/vite.config.ts \
		$(shell find $(STUDIO)/src $(STUDIO)/public ! -name openapi.d.ts)
	$(NPM) run build

$(API_TYPES): $(PACKAGES) broker/waypost_broker/comments.binpb broker/waypost_broker/described.py \
		broker/waypost_broker/edges/rest/openapi.py
	$(BIN)/python -c 'from waypost_broker.edges.rest import openapi; print(openapi.openapi_json().decode())' \
		| $(NPM) run types

demo: setup $(if $(filter --keep,$(ARGS)),studio)
	$(BIN)/waypost demo $(ARGS)

test: setup studio
	$(NPM) test
	$(BIN)/pytest --numprocesses 3 $(ARGS)

test-install: wheel pythons
	$(BIN)/pytest --numprocesses 2 --dist loadfile --timeout 600 tests/install $(ARGS)

pythons: $(PYTHONS)

$(PYTHONS): .venv/python%/bin/python:
	micromamba create --yes --quiet --prefix "$(CURDIR)/.venv/python$*" --channel conda-forge python=$*

lint: lint-python lint-studio

lint-python: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/python scripts/protos.py check

lint-studio: $(API_TYPES)
	$(NPM) run lint
	$(NPM) run typecheck

# Each wheel is made from its sdist, which shows that both are whole.
wheel: setup
	$(BIN)/uv build --quiet
	$(BIN)/uv build --quiet --out-dir dist sdk

chaos: setup
	$(BIN)/python -m tests.chaos $(ARGS)

bench: setup
	$(BIN)/python -m perf $(ARGS)

load: setup
	$(BIN)/python -m perf.swarm $(ARGS)

protos: setup
	$(BIN)/python scripts/protos.py generate

baseline: setup
	$(BIN)/python -m tests.release

pin:
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		--group dev --extra embeddings --extra kafka --extra redis --extra s3 --extra tracing pyproject.toml --output-file requirements-dev.txt

# Helm reads its version from no other file, so the chart holds a copy.
version:
	version=$$(cut -d '"' -f 2 sdk/waypost/_version.py) \
		&& sed -i -E "s/^(version|appVersion): .*/\1: $$version/" deploy/helm/waypost/Chart.yaml
