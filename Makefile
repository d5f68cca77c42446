PYTHON ?= python3
BIN = .venv/bin
RUN = $(BIN)/v1bench run

.PHONY: leaderboard test lint gate bench leaderboards

leaderboard: .venv/.installed
	$(RUN) quickstart

# One thread for each test process: more would only fight for the cores.
test: .venv/.installed-test
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n auto --dist worksteal

lint: .venv/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/.installed-bench
	$(BIN)/pytest tests/speed --benchmark-columns=min,median,rounds --benchmark-sort=min

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c constraints.txt -e .
	touch $@

.venv/.installed-%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c constraints.txt -e ".[$*]"
	touch $@ .venv/.installed
