PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/installed-test: $(VENV)/installed
	$(BIN)/pip install --quiet --editable ".[test]"
	touch $@

demo: $(VENV)/installed
	mkdir -p demo
	$(BIN)/dictlearn train --penalty l1 sample_data/images/ -o demo/dictionary.h5
	$(BIN)/dictlearn show-atoms demo/dictionary.h5 -o demo/atoms.png
	$(BIN)/dictlearn encode sample_data/images/astronaut.png -d demo/dictionary.h5 -o demo/codes.h5
	$(BIN)/dictlearn reconstruct demo/codes.h5 -o demo/reconstruction.png

test: $(VENV)/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q -n 2
