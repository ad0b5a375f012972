# Each target sets up its own virtual environment.
VERSION := $(shell cat .python-version)
PYTHON ?= $(shell command -v python$(VERSION) || echo python3)
VENV ?= .venv
BIN := $(VENV)/bin
KUBERNETES := $(VENV)/kubernetes
SUDO = $(if $(filter 0,$(shell id -u)),,sudo)

.PHONY: demo test test-install test-clusters lint docs notebooks benchmark

demo: $(VENV)/core.installed
	$(BIN)/riemdask demo demo

test: $(VENV)/dev.installed
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist worksteal

# A wheel, a git URL and `make demo`, each in an empty environment. Needs git and python3.15.
test-install: $(VENV)/dev.installed
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist loadfile \
		$(wildcard tests/install/test_*.py)

# Real SLURM, Kubernetes API and Dask Gateway servers, on loopback. Needs Debian and micromamba.
test-clusters: $(VENV)/clusters.installed $(KUBERNETES)/bin/kube-apiserver /usr/sbin/slurmctld
	PATH="$(abspath $(KUBERNETES))/bin:$$PATH" OPENBLAS_NUM_THREADS=1 \
		$(BIN)/python -m pytest $(wildcard tests/clusters/test_*.py)

lint: $(VENV)/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Afresh, so that no page is left over and every warning shows.
docs: $(VENV)/dev.installed
	rm -rf build/manual docs/generated
	$(BIN)/python -m sphinx --quiet --fail-on-warning --conf-dir docs . build/manual

notebooks: $(VENV)/notebooks.installed
	OPENBLAS_NUM_THREADS=1 $(BIN)/python notebooks/run.py

# A peer's best settings include the BLAS kernels that suit the processor.
benchmark: $(VENV)/dev.installed
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks.$(or $(NAME),maps)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/core.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/notebooks.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[notebooks]"
	touch $@ $(VENV)/core.installed

$(VENV)/dev.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@ $(VENV)/core.installed $(VENV)/notebooks.installed

$(VENV)/clusters.installed: $(VENV)/dev.installed
	$(BIN)/python -m pip install --quiet --editable ".[test-clusters]"
	touch $@

$(KUBERNETES)/bin/kube-apiserver: | $(BIN)/python
	micromamba create --yes --quiet --prefix $(abspath $(KUBERNETES)) --channel conda-forge \
		etcd kubernetes-client kubernetes-server

/usr/sbin/slurmctld:
	$(SUDO) apt-get update
	$(SUDO) apt-get install --yes --no-install-recommends munge openssl slurm-client slurmctld slurmd
