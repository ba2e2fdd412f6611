PYTHON ?= python3
VENV ?= .venv
NEWEST_PYTHON ?= $(PYTHON)
LOWEST_VENV ?= .venv-lowest
NEWEST_VENV ?= .venv-newest
SCRIPTS := $(if $(filter Windows_NT,$(OS)),Scripts,bin)
BIN := $(VENV)/$(SCRIPTS)
COMPILED := $(wildcard $(addprefix svm_qp/compiled/*.,pyx pxd pxi hpp))

.PHONY: demo notebooks handout site test test-slow test-lowest test-newest test-loops test-no-compiler test-notebooks test-browser lint bench

demo: $(VENV)/.base
	$(BIN)/svm-qp compare

notebooks: $(VENV)/.notebooks
	$(BIN)/jupyter lab notebooks/index.ipynb

handout: $(VENV)/.notebooks
	$(BIN)/python -m publishing handout

site: $(VENV)/.site
	$(BIN)/python -m publishing site

test: $(VENV)/.dev
	$(BIN)/python -m pytest -q -n 2

test-slow: $(VENV)/.dev
	$(BIN)/python -m pytest -q -n 2 -m slow

# The lowest versions that pyproject.toml declares. They have wheels for Python 3.11, so PYTHON should be that.
test-lowest:
	.ci/installed create $(LOWEST_VENV) $(PYTHON) lowest-direct
	.ci/installed wheel $(LOWEST_VENV)

test-newest:
	.ci/installed create $(NEWEST_VENV) $(NEWEST_PYTHON) highest
	.ci/installed wheel $(NEWEST_VENV)

# These two use the environment that test-lowest leaves.
test-loops:
	.ci/installed loops $(LOWEST_VENV)

test-no-compiler:
	.ci/installed no-compiler $(LOWEST_VENV)

test-notebooks: $(VENV)/.dev $(VENV)/.site
	$(BIN)/python -m pytest -q -n 2 -m course

# Needs Chromium on the PATH.
test-browser: $(VENV)/.browser
	$(BIN)/python -m pytest -q -m browser

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks $(if $(DATA),--data "$(DATA)") $(OPTIONS) $(PARTS)

$(VENV)/.base: pyproject.toml setup.py $(COMPILED)
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -e .
	touch $@

# One stamp file for each extra. Asked for by name, the installed svm-qp satisfies pip, and is not compiled again.
$(VENV)/.%: $(VENV)/.base
	$(BIN)/python -m pip install --quiet --disable-pip-version-check "svm-qp[$*]"
	touch $@
