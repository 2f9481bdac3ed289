PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: train board test lint bench

train: .venv/.installed  ## pass flags as ARGS="--language even"
	$(BIN)/python train.py $(ARGS)

board: .venv/.installed
	$(BIN)/tensorboard --logdir runs --host 127.0.0.1 --samples_per_plugin text=1000,images=1000 $(ARGS)

test: .venv/.installed-dev
	$(BIN)/python -m pytest --numprocesses 2 $(ARGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.installed-dev
	$(BIN)/python -m benchmarks $(ARGS)

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | .venv/pyvenv.cfg
	$(INSTALL) .
	touch $@

.venv/.installed-dev: .venv/.installed
	$(INSTALL) ".[dev]"
	touch $@
