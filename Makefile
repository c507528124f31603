PYTHON ?= python3
BIN := .venv/bin
# Compiling every module is slow. Python compiles those that it imports, and must be allowed to keep them.
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint bench soak

demo: .venv/installed
	$(BIN)/healthlib demo

# With FULL=1, also the tests that are slow, or need Java or a stand-in with a venv of its own.
test: .venv/installed-$(if $(FULL),dev,test)
	$(if $(FULL),for script in tests/*/install.sh; do PYTHON=$(PYTHON) sh $$script || exit; done)
	$(BIN)/python -m pytest -q -n 2 --dist worksteal $(if $(FULL),,--quick)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: .venv/installed-dev
	PYTHON=$(PYTHON) sh tests/dbt/install.sh
	PYTHON=$(PYTHON) sh tests/spark/install.sh
	$(BIN)/python -m benchmarks.speed $(ARGS)

soak: .venv/installed-dev
	$(BIN)/python -m tests.soak

# The pip that Python 3.11 brings takes twice as long to resolve the requirements.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "healthlib needs Python 3.11 or later. Try: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(PIP) 'pip>=26'

.venv/installed: requirements.txt pyproject.toml | $(BIN)/pip
	$(PIP) -r requirements.txt -e .
	touch $@

# Each list of requirements includes the one before it.
.venv/installed-test: requirements-test.txt requirements.txt pyproject.toml | $(BIN)/pip
	$(PIP) -r requirements-test.txt -e .
	touch .venv/installed $@

.venv/installed-dev: requirements-dev.txt requirements-test.txt requirements.txt pyproject.toml | $(BIN)/pip
	$(PIP) -r requirements-dev.txt -e .
	touch .venv/installed .venv/installed-test $@
