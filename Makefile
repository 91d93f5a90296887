# make run [MODEL=model.onnx]   compile a model, check it against a reference and time it
# make test                     lit and pytest
# make test-models              the tests on large models
# make test-install [PYTHONS=]  install from a wheel and a git URL, on the oldest and newest Python
# make lint                     ruff, mypy and the import rules

PYTHON ?= python3
PYTHONS ?= python3.11 python3.14
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: run test test-models test-install lint

# The shell reads MODEL from the environment, so that spaces and quotes in it survive.
export MODEL
run: $(VENV)/.installed
	@$(BIN)/tilewright run --check $${MODEL:+"$$MODEL"}

test: $(VENV)/.installed-test
	@# The tests start hundreds of processes, which may have been told not to keep bytecode.
	@$(BIN)/python -m compileall -q python dialects passes
	$(BIN)/lit --succinct --verbose test
	$(BIN)/pytest -q -n 2

test-models: $(VENV)/.installed-test
	$(BIN)/pytest -q -n 2 --dist worksteal -m models

test-install:
	tools/check_install.sh $(PYTHONS)

lint: $(VENV)/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

$(VENV)/.installed-test: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[test]'
	@touch $@ $(VENV)/.installed

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15))' 2>/dev/null || { \
		echo "error: Tilewright needs Python 3.11 to 3.14, and $(PYTHON) is another version or missing;" \
			"name one, as in: make $(MAKECMDGOALS) PYTHON=python3.12" >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)
