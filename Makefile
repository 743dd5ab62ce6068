PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
# These run no cluster. Without this, a Slurm client that has no config slows every start.
LOCAL := SLURM_CONF=$(or $(SLURM_CONF),/dev/null)

.PHONY: study install test test-slow test-newest lint bench gpu

study: $(INSTALLED)
	$(LOCAL) $(BIN)/endostride run

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --editable '.[dev]'
	$(BIN)/python -c 'from endostride.stages.project_umap import compile_ahead; compile_ahead()'
	touch $@

test: $(INSTALLED)
	$(BIN)/pytest --numprocesses 2 --dist loadfile

test-slow: $(INSTALLED)
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m slow

# As a new user gets it: the newest Python that we name, no pinned versions, and no checkout.
NEWEST := .venv-newest
test-newest:
	rm -rf $(NEWEST)
	micromamba create --yes --quiet --prefix $(CURDIR)/$(NEWEST) --channel conda-forge python=3.13 pip
	PIP_CONSTRAINT= $(NEWEST)/bin/python -m pip install '.[transformers]' hypothesis pytest
	$(NEWEST)/bin/python -m pytest -m '' tests/unit/data/test_decoding.py tests/workflow/test_real_video.py

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/snakefmt --check Snakefile workflow/rules

bench: $(INSTALLED)
	$(BIN)/python tests/benchmarks/run.py $(if $(JSON),--json '$(JSON)') $(if $(VIDEO),--video '$(VIDEO)')

# Checks and times everything on a GPU. Neither step needs Snakemake.
gpu: $(INSTALLED)
	$(BIN)/python -c 'import sys, torch; sys.exit(0 if torch.cuda.is_available() else "No GPU found.")'
	$(BIN)/pytest -m cuda tests/unit/training/test_fast_path.py
	$(MAKE) bench
