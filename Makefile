PYTHON ?= python3
BIN = .venv/bin
V1BENCH = $(BIN)/v1bench
RUN = $(V1BENCH) run
SIMULATED = -d simulated-mouse -d simulated-macaque
GATES = leaderboards/baselines

# The recordings and reference weights can't be redistributed: see CONTRIBUTING.md.
V1BENCH_SHARED ?= ../shared
ifneq ($(wildcard $(V1BENCH_SHARED)/data),)
MIRROR = V1BENCH_DATA=$(abspath $(V1BENCH_SHARED))/data \
  V1BENCH_ALEXNET_WEIGHTS=$(abspath $(V1BENCH_SHARED))/reference/alexnet_features.safetensors
endif
GATED = simulated $(if $(MIRROR),weights real)

.PHONY: leaderboard test lint gate baselines bench leaderboards

leaderboard: .venv/.installed
	$(RUN) quickstart

# One thread for each test process: more would only fight for the cores.
test: .venv/.installed-test .venv/timm
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n auto --dist worksteal

lint: .venv/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/.installed-bench
	$(BIN)/pytest tests/speed --benchmark-columns=min,median,rounds --benchmark-sort=min

gate: .venv/.installed-test
	$(if $(MIRROR),$(MIRROR) $(V1BENCH) fetch $(GATES)/weights.toml,@echo "No $(V1BENCH_SHARED): checking simulated.json only.")
	for name in $(GATED); do $(MIRROR) $(V1BENCH) check $(GATES)/$$name.json || exit; done

baselines: .venv/.installed-test
	rm -rf build/gate
	for name in $(GATED); do \
	  $(MIRROR) $(RUN) $(GATES)/$$name.toml --download --out build/gate/$$name >/dev/null && \
	  $(V1BENCH) baseline build/gate/$$name --out $(GATES)/$$name.json || exit; done

leaderboards: .venv/.installed-test
	rm -rf leaderboards/real/results leaderboards/simulated/results
	for suite in public extended networks; do \
	  $(MIRROR) $(RUN) $$suite --out leaderboards/real >/dev/null || exit; done
	for suite in quickstart extended; do \
	  $(MIRROR) $(RUN) $$suite $(SIMULATED) --out leaderboards/simulated >/dev/null || exit; done
	$(V1BENCH) leaderboard leaderboards/real
	$(V1BENCH) leaderboard leaderboards/simulated

# Apart from the rest: beside a CPU build of torch, PyPI's torchvision would break transformers.
.venv/timm: constraints.txt | $(BIN)/python
	rm -rf $@
	$(BIN)/python -m pip install --quiet -c constraints.txt --no-deps --target $@ timm torchvision

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c constraints.txt -e .
	touch $@

.venv/.installed-%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c constraints.txt -e ".[$*]"
	$(BIN)/python -m compileall -q benchmark_core plugins datasets
	touch $@ .venv/.installed
