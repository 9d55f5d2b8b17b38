PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test lint wheel bench results

demo: .venv/installed
	$(BIN)/askfirst demo

test: .venv/installed .venv/transformers4
	TRANSFORMERS_4=$(CURDIR)/.venv/transformers4 $(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile $(ARGS)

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

# llama.cpp's converter reads exports with this older release, so the tests do too.
.venv/transformers4: | .venv/installed
	@$(BIN)/python -m pip install --quiet --no-deps --target $@ transformers==4.57.6 'huggingface-hub<1' 'tokenizers<0.23' >&2
