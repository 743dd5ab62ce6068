PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
RUNNABLE := $(VENV)/.runnable
INSTALLED := $(VENV)/.installed
# Python compiles a module when it is first imported, and most of the installed ones never are.
PIP_INSTALL := -m pip install --no-compile
# uv is quicker still. It is used only where it is set up, as it ignores pip's settings of mirrors.
INSTALL := $(if $(shell command -v uv),uv pip install --python $(BIN)/python,$(BIN)/python $(PIP_INSTALL))
# These run no cluster. Without this, a Slurm client that has no config slows every start.
LOCAL := SLURM_CONF=$(or $(SLURM_CONF),/dev/null)
# A study starts hundreds of processes, and with this set each would compile the package anew.
unexport PYTHONDONTWRITEBYTECODE
COMPILE_UMAP := -c 'from endostride.stages.project_umap import compile_ahead; compile_ahead()'
# Whole files, in the order that tests/conftest.py gives them: the longest first.
BY_FILE := --dist loadfile --no-loadscope-reorder

.PHONY: study install install-newest test test-slow test-newest lint bench gpu

study: $(RUNNABLE)
	$(LOCAL) $(BIN)/endostride run

install: $(INSTALLED)

$(RUNNABLE): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --editable '.[transformers]'
	$(BIN)/python $(COMPILE_UMAP)
	touch $@

# The tools for tests, lint and benchmarks.
$(INSTALLED): $(RUNNABLE)
	$(INSTALL) --editable '.[dev]'
	touch $@

test: $(INSTALLED)
	$(BIN)/pytest --numprocesses 2 $(BY_FILE)

# One process more than the two cores that this is sized for, since the Slurm tests mostly wait.
test-slow: $(INSTALLED)
	$(BIN)/pytest --numprocesses 3 $(BY_FILE) -m slow

# As a new user gets it: the newest Python that we name, no pinned versions, and no checkout.
NEWEST := .venv-newest
PACKAGED := pyproject.toml Snakefile config.yaml $(shell find workflow profiles -type f ! -name '*.pyc')

install-newest: $(NEWEST)/.installed

$(NEWEST)/.installed: $(PACKAGED)
	rm -rf $(NEWEST)
	micromamba create --yes --quiet --prefix $(CURDIR)/$(NEWEST) --channel conda-forge python=3.13 pip
	PIP_CONSTRAINT= $(NEWEST)/bin/python $(PIP_INSTALL) '.[transformers]' hypothesis pytest
	$(NEWEST)/bin/python $(COMPILE_UMAP)
	touch $@

test-newest: $(NEWEST)/.installed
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
