# `make demo` and `make test` set up all they need, in .venv.
PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
# Each of these adds the tests that need it; `pytest --help` says what they are.
CORPUS ?=
RUNNERS ?=
MLIA ?=

.PHONY: demo test lint

demo: .venv/installed
	$(BIN)/npusim run scenarios/keyword_spotting.toml

test: .venv/installed-test
	$(BIN)/pytest -q -n auto $(if $(CORPUS),--corpus=$(CORPUS)) \
		$(if $(RUNNERS),--runners=$(RUNNERS)) $(if $(MLIA),--mlia=$(MLIA))

lint: .venv/installed-test .venv/installed-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-%: .venv/installed
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
