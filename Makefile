PYTHON ?= python3
BIN := .venv/bin

.PHONY: run demo test lint

run: .venv/.run
	$(BIN)/twist llamadyn $(ARGS)

demo: .venv/.run
	$(BIN)/twist llamadyn --demo $(ARGS)

test: lint
	$(BIN)/pytest $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/.run: setup.cfg
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	touch $@

.venv/.dev: .venv/.run
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@
