# Each target sets up its own virtual environment.
VERSION := $(shell cat .python-version)
PYTHON ?= $(shell command -v python$(VERSION) || echo python3)
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint benchmark

demo: $(VENV)/core.installed
	$(BIN)/riemdask demo demo

test: $(VENV)/dev.installed
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist worksteal

lint: $(VENV)/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# A peer's best settings include the BLAS kernels that suit the processor.
benchmark: $(VENV)/dev.installed
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks.$(or $(NAME),maps)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/core.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/dev.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@ $(VENV)/core.installed
