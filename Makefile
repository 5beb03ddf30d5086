# `make demo` and `make test` set up all they need, in .venv.
PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
# Each of these adds the tests that need it; `pytest --help` says what they are.
CORPUS ?=
RUNNERS ?=
MLIA ?=
# `make test-lowest TESTS=tests/config` runs only those.
TESTS ?=
LOWEST := $(subst .venv,.venv/lowest,$(BIN))
INSTALL_LOWEST := $(BIN)/uv pip install --quiet --python .venv/lowest --resolution lowest-direct

.PHONY: demo test test-lowest lint

demo: .venv/installed
	$(BIN)/npusim run scenarios/keyword_spotting.toml

test: .venv/installed-test
	$(BIN)/pytest -q -n auto $(if $(CORPUS),--corpus=$(CORPUS)) \
		$(if $(RUNNERS),--runners=$(RUNNERS)) $(if $(MLIA),--mlia=$(MLIA))

# The demo runs first, with the oldest Vela, since the tests need a later one.
test-lowest: .venv/installed-lowest
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/lowest
	$(INSTALL_LOWEST) --editable .
	$(LOWEST)/npusim run scenarios/keyword_spotting.toml
	$(INSTALL_LOWEST) --editable ".[test]"
	$(LOWEST)/pytest -q $(or $(TESTS),-n auto)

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
