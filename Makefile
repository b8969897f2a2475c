PYTHON ?= python3
BIN := .venv/bin
# Many images set it. Every broker and command that a test starts would then compile all of its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup demo test lint bench protos pin

setup: .venv/ready

.venv/ready: pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --requirement requirements-dev.txt --editable .
	touch $@

demo: setup
	$(BIN)/waypost demo

test: setup
	$(BIN)/pytest --numprocesses 3 $(ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/python scripts/protos.py check

bench: setup
	$(BIN)/python -m perf $(ARGS)

protos: setup
	$(BIN)/python scripts/protos.py generate

pin:
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		--group dev --extra embeddings --extra s3 pyproject.toml --output-file requirements-dev.txt
