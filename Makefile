PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PLUGINS := $(wildcard plugins/*)

.PHONY: demo test test-slow lint check docs install

demo: install
	@set -e; out=runs/demo-$$(date +%Y%m%d-%H%M%S); \
	$(BIN)/atomcore run reply --set train.steps=500 --out $$out/reply; \
	echo; echo "Utilisateur: Que sais-tu sur les volcans, en une phrase ?"; \
	$(BIN)/atomcore chat $$out/reply --prompt "Que sais-tu sur les volcans, en une phrase ?"; echo; \
	$(BIN)/atomcore compare demo --out $$out/study

test: install
	$(BIN)/pytest

test-slow: install
	$(BIN)/pytest -m slow
	PYTHON=$(PYTHON) scripts/test_install.sh

lint: install
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(BIN)/lint-imports

check: install
	$(BIN)/atomcore check $(addprefix --plugin ,$(wildcard examples/*.py))

docs: install
	$(BIN)/python scripts/reference.py

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml $(addsuffix /pyproject.toml,$(PLUGINS))
	$(PYTHON) -m venv $(VENV)
	scripts/install_torch.sh $(BIN)/pip
	$(BIN)/pip install --quiet -e ".[dev,slurm,tensorboard]" $(addprefix -e ,$(PLUGINS))
	touch $@
