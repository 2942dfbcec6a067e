PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# Stubs from this release load on every protobuf that TensorFlow allows; later ones don't. It needs
# an older protobuf than fedlab runs on, so it gets an environment of its own.
GRPCIO_TOOLS := grpcio-tools==1.76.0
PROTOC_VENV := $(VENV)/protoc
PROTOC := $(PROTOC_VENV)/bin/python -m grpc_tools.protoc --proto_path=fedlab/proto=protos

# In a container one is usually root, as whom Jupyter does not start unless it is told to.
AS_ROOT := $(if $(filter 0,$(shell id -u)),--allow-root)

PYTEST := PATH="$(abspath $(BIN)):$$PATH" $(BIN)/pytest -n 2 --dist loadfile
EXERCISES := tests/course/test_exercises.py

.PHONY: lab test test-code test-notebooks lint stubs check-stubs check-wheel

lab: $(VENV)/lab-installed
	$(BIN)/jupyter lab notebooks/01_first_run.ipynb $(AS_ROOT) $(LAB_FLAGS)

test: test-code test-notebooks

test-code: $(VENV)/dev-installed
	$(PYTEST) tests --ignore=$(EXERCISES)

test-notebooks: $(VENV)/dev-installed
	$(PYTEST) --nbmake --nbmake-timeout=120 $(EXERCISES) notebooks

lint: $(VENV)/dev-installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

stubs: $(PROTOC_VENV)/installed
	$(call generate,.)

check-stubs: $(PROTOC_VENV)/installed
	rm -rf build/stubs && mkdir -p build/stubs
	$(call generate,build/stubs)
	diff -r -x __init__.py -x __pycache__ build/stubs/fedlab/proto fedlab/proto \
		|| { echo "The stubs are out of date: run 'make stubs'."; exit 1; }

check-wheel: $(VENV)/dev-installed
	PYTHON="$(abspath $(BIN))/python" bash .ci/check-wheel

define generate
	$(PROTOC) --python_out=$(1) --pyi_out=$(1) fedlab/proto/computation.proto fedlab/proto/executor.proto
	$(PROTOC) --grpc_python_out=$(1) fedlab/proto/executor.proto
endef

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "fedlab needs Python 3.11 or newer. Name one, as in: make lab PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/lab-installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -e ".[lab]"
	touch $@

$(VENV)/dev-installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -e ".[all,dev]"
	touch $@ $(VENV)/lab-installed

$(PROTOC_VENV)/installed: Makefile | $(BIN)/pip
	$(BIN)/python -m venv $(PROTOC_VENV)
	$(PROTOC_VENV)/bin/pip install --quiet $(GRPCIO_TOOLS)
	touch $@
