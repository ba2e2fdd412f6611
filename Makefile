PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)

.PHONY: demo notebooks test test-notebooks test-browser lint bench

demo: $(VENV)/.base
	$(BIN)/svm-qp compare

notebooks: $(VENV)/.notebooks
	$(BIN)/jupyter lab notebooks/index.ipynb

test: $(VENV)/.dev
	$(BIN)/python -m pytest -q -n 2

test-notebooks: $(VENV)/.dev
	$(BIN)/python -m pytest -q -n 2 -m course

# Needs Chromium on the PATH.
test-browser: $(VENV)/.browser
	$(BIN)/python -m pytest -q -m browser

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks $(if $(DATA),--data "$(DATA)") $(PARTS)

$(VENV)/.base: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -e .
	touch $@

# One stamp file for each extra that has been installed.
$(VENV)/.%: $(VENV)/.base
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -e ".[$*]"
	touch $@
