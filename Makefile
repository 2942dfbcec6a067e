PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# Stubs from this release load on every protobuf that TensorFlow allows; later ones don't. It needs
# an older protobuf than fedlab runs on, so it gets an environment of its own.
GRPCIO_TOOLS := grpcio-tools==1.76.0
PROTOC_VENV := $(VENV)/protoc
PROTOC := $(PROTOC_VENV)/bin/python -m grpc_tools.protoc --proto_path=fedlab/proto=protos

.PHONY: lab test test-code test-notebooks lint docs install stubs check-stubs check-wheel

lab:
	$(PYTHON) run.py lab --venv "$(VENV)" $(LAB_FLAGS)

test test-code test-notebooks lint docs install:
	$(PYTHON) run.py $@ --venv "$(VENV)"

stubs: $(PROTOC_VENV)/installed
	$(call generate,.)

check-stubs: $(PROTOC_VENV)/installed
	rm -rf build/stubs && mkdir -p build/stubs
	$(call generate,build/stubs)
	diff -r -x __init__.py -x __pycache__ build/stubs/fedlab/proto fedlab/proto \
		|| { echo "The stubs are out of date: run 'make stubs'."; exit 1; }

check-wheel: install
	PYTHON="$(abspath $(BIN))/python" bash .ci/check-wheel

define generate
	$(PROTOC) --python_out=$(1) --pyi_out=$(1) fedlab/proto/computation.proto fedlab/proto/executor.proto
	$(PROTOC) --grpc_python_out=$(1) fedlab/proto/executor.proto
endef

$(PROTOC_VENV)/installed: Makefile | install
	$(BIN)/python -m venv $(PROTOC_VENV)
	$(PROTOC_VENV)/bin/pip install --quiet $(GRPCIO_TOOLS)
	touch $@
