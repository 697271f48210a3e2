PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet

.PHONY: run test benchmark

run: $(VENV)/.base
	$(BIN)/python train.py --lambda=0.99

test: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest --numprocesses=2 --dist=loadfile

benchmark: $(VENV)/.benchmark
	$(BIN)/python -m benchmarks.speed

$(VENV)/.base: requirements.txt pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) -r requirements.txt -e .
	touch $@

$(VENV)/.test: $(VENV)/.base
	$(INSTALL) -c requirements.txt -e '.[test,tfds]'
	touch $@

$(VENV)/.benchmark: $(VENV)/.base
	$(INSTALL) -c requirements.txt -e '.[benchmark]'
	touch $@
