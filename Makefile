PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
BIN := .venv/bin

# Container images often set this variable, with which each of the tests' many processes compiles its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-slow docs

run: .venv/installed campaigns/quick.toml
	$(BIN)/sciglass-opt run campaigns/quick.toml --dir campaigns/quick

test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/sciglass-opt setup
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadgroup

test-slow: .venv/installed-dev
	$(BIN)/sciglass-opt setup
	$(BIN)/pytest -m slow -rP

docs: .venv/installed-dev
	$(BIN)/python docs/write_settings.py > docs/settings.md
	$(BIN)/sphinx-build --fail-on-warning --quiet docs site

campaigns/quick.toml: | .venv/installed
	$(BIN)/sciglass-opt init quick $@

# An environment of another Python version lacks this file, and is created again.
$(BIN)/python$(PYTHON_VERSION):
	@$(PYTHON) -V 2>/dev/null | grep -qF 'Python $(PYTHON_VERSION).' || { \
		echo 'Python $(PYTHON_VERSION) is required, and `$(PYTHON)` does not start it.' \
			'Install it with `uv python install $(PYTHON_VERSION)`, `pyenv install $(PYTHON_VERSION)` or your package manager,' \
			'or name it: make PYTHON=/path/to/python$(PYTHON_VERSION)' >&2; \
		exit 1; }
	$(PYTHON) -m venv --clear .venv

.venv/installed: pyproject.toml $(BIN)/python$(PYTHON_VERSION)
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml $(BIN)/python$(PYTHON_VERSION)
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ .venv/installed
