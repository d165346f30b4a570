PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
# Many tests wait on a kernel or a browser, so three workers suit even two cores.
TEST := $(BIN)/pytest -n 3 --dist loadfile

.PHONY: demo lab test test-browser test-live test-wheel lint bench constraints reference

demo: $(VENV)/with-local
	$(BIN)/workbench demo

lab: $(VENV)/with-local $(VENV)/with-lab
	$(BIN)/jupyter lab --notebook-dir=. notebooks/quickstart.ipynb $(LAB_OPTIONS)

test: $(VENV)/with-dev
	$(TEST)

test-browser: $(VENV)/with-dev
	$(TEST) -m browser

# Calls real models, for a few cents. Needs ANTHROPIC_API_KEY, or the credentials of the models
# that WORKBENCH_LIVE_MODELS names.
test-live: $(VENV)/with-dev
	$(BIN)/pytest -m live

# Builds the wheel, installs it outside the checkout, and uses it as a new user would.
test-wheel: $(VENV)/with-dev
	$(BIN)/pytest -m installed

lint: $(VENV)/with-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/with-dev
	$(BIN)/python -m tests.benchmarks.peers

reference: $(VENV)/with-dev
	$(BIN)/python -m tests.reference

constraints: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras --no-header \
		--no-annotate --no-emit-package eval-workbench pyproject.toml -o constraints.txt

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv

$(VENV)/with-%: pyproject.toml constraints.txt | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode \
		--constraint constraints.txt --editable ".[$*]"
	touch $@
