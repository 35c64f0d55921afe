PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench package-check

demo: .venv/core.done
	$(BIN)/smapdask demo

test: lint
	$(BIN)/pytest -q -n 2 --dist worksteal

lint: .venv/test.done
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/bench.done
	$(BIN)/python benchmarks/speed.py

# Installs the committed code from a wheel and from a git URL, and runs it outside the checkout.
package-check: $(BIN)/python
	bash .ci/package-check $(abspath $(BIN))/python

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/core.done: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv/%.done: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[$*]'
	touch $@
