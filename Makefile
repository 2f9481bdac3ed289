PYTHON ?= $(if $(filter Windows_NT,$(OS)),python,python3)
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
INSTALL := $(BIN)/python -m pip install --constraint constraints.txt --editable
NEW_ENOUGH := import sys; sys.version_info >= (3, 11) or sys.exit('This needs Python 3.11 or later, not %d.%d. Name a newer one, as in: make train PYTHON=python3.12' % sys.version_info[:2])

.PHONY: train board test lint bench

train: .venv/.installed  ## pass flags as ARGS="--language even"
	$(BIN)/python train.py $(ARGS)

board: .venv/.installed
	$(BIN)/python -m minigpt board $(ARGS)

test: .venv/.installed-dev
	$(BIN)/python -m pytest --numprocesses 2 --dist worksteal $(ARGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.installed-dev
	$(BIN)/python -m benchmarks $(ARGS)

.venv/.installed: pyproject.toml constraints.txt
	@$(BIN)/python -c "import pip; $(NEW_ENOUGH)" 2>/dev/null || { $(PYTHON) -c "$(NEW_ENOUGH)" && $(PYTHON) -m venv --clear .venv; }
	@echo "Installing into .venv. On Linux, PyTorch comes with CUDA, which is several gigabytes."
	$(INSTALL) .
	touch $@

.venv/.installed-dev: .venv/.installed
	$(INSTALL) ".[dev]"
	touch $@
