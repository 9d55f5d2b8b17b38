PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test lint wheel bench results

demo: .venv/installed
	$(BIN)/askfirst demo

test: .venv/installed
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile $(ARGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel: .venv/installed
	.ci/wheel

bench: .venv/installed
	@$(BIN)/python -m benchmarks.speed $(ARGS)

results: .venv/installed
	$(BIN)/python -m paper.results_page results docs/results.md

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -m venv .venv
	@echo "Installing into .venv; the first time takes a few minutes." >&2
	@$(PIP) --editable '.[dev]' >&2
	@touch $@
