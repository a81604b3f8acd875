PYTHON ?= python3
BIN := $(if $(filter Windows_NT,$(OS)),.venv/Scripts,.venv/bin)
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: run test peers benchmark

run: .venv/core
	$(BIN)/python scripts/run_a3c.py $(ARGS)

test: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/python -m compileall -q distac tests  # once, and not in each of the tests' many processes
	$(BIN)/python -m pytest -q --numprocesses 2 --dist loadfile $(ARGS)

peers: .peers/main .peers/sample-factory

benchmark: .venv/dev peers
	$(BIN)/python benchmarks/throughput.py $(ARGS)

# Sample Factory needs older versions of NumPy and Gymnasium than the other peers do.
PEERS_main := stable-baselines3 sb3-contrib sbx-rl envpool box2d pygame-ce mujoco imageio "ray[rllib]"
PEERS_sample-factory := sample-factory
.peers/%:
	$(PYTHON) -m venv $@.partial
	$@.partial/bin/python -m pip install --quiet $(shell grep ^torch constraints.txt) $(PEERS_$*)
	mv $@.partial $@

.venv/core: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	touch $@

.venv/dev: .venv/core
	$(INSTALL) --editable ".[all,dev]"
	touch $@
