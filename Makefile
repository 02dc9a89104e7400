# Each target sets up what it needs in .venv. It takes Python 3.11 or later, and make.
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python
TESTED := calendar,local,metrics,postgres
PYTEST := $(BIN)/pytest --quiet --numprocesses auto --maxprocesses 4

.PHONY: demo desk test test-slow lint api docs layout notebooks

demo: $(VENV)/.demo
	@$(BIN)/python examples/demo.py

desk: $(VENV)/.desk
	$(BIN)/uvicorn --factory --app-dir examples/desk app:desk

test: $(VENV)/.test
	$(PYTEST) -m "not slow"

# Real processes and servers. Those that need Postgres skip unless this runs as `.ci/postgres make test-slow`.
test-slow: $(VENV)/.test $(VENV)/.ray $(VENV)/.notebooks
	$(BIN)/pytest --quiet -m slow

# mypy, the layer check and the API pages read a copy laid out as it installs: none can follow the four folders' mapping.
layout:
	rm -rf build/layout/reflectory && mkdir -p build/layout
	cp -Rp agent build/layout/reflectory && cp -Rp nodes prompts ledger build/layout/reflectory

lint: $(VENV)/.test $(VENV)/.lint layout
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	cd build/layout && $(BIN)/mypy --config-file ../../pyproject.toml
	cd build/layout && PYTHONPATH=../../tests/support $(BIN)/lint-imports ../../pyproject.toml

# The pages in docs/api are committed, so that they can be read in a clone. Run this when a public docstring changes.
api: $(VENV)/.docs layout
	$(BIN)/python docs/api_pages.py

# It fails on a broken link or anchor, on a stale API page, and on a public name that has no docstring or is on no page.
docs: $(VENV)/.docs layout
	$(BIN)/python docs/api_pages.py --check
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build
	@echo "The manual is at build/site/index.html"

notebooks: $(VENV)/.notebooks
	$(BIN)/python notebooks/execute.py

$(VENV)/.uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv
	@touch $@

$(VENV)/.demo: WANTED = -e '.[local]'
$(VENV)/.desk: WANTED = -e '.[local]' --group desk
$(VENV)/.test: WANTED = -e '.[$(TESTED)]' --group test
$(VENV)/.ray: WANTED = -e '.[ray]'
$(VENV)/.docs: WANTED = --group docs
$(VENV)/.lint: WANTED = --group lint
$(VENV)/.notebooks: WANTED = -e '.[calendar,local,notebook]' --group notebooks
$(addprefix $(VENV)/.,demo desk test ray lint docs notebooks): pyproject.toml $(VENV)/.uv
	$(INSTALL) $(WANTED)
	@touch $@
