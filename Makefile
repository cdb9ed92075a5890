# Needs only Python 3.11 or newer and make. All else is installed into $(VENV) at the versions in
# constraints.txt; Kafka, Prometheus and, if need be, Java go into the user's cache on first use.

PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
INSTALL := "$(BIN)/uv" pip install --python "$(BIN)/python" --compile-bytecode -c constraints.txt
PROTOC := "$(BIN)/python" -m grpc_tools.protoc -I proto proto/bandwatch/v1/*.proto
generate = $(PROTOC) --python_out=$(1) --grpc_python_out=$(1) --mypy_out=quiet:$(1) --mypy_grpc_out=quiet:$(1)
export PATH := $(BIN):$(PATH)

.PHONY: demo test lint types imports proto-check pytest slow benchmarks dashboards proto pins

demo: $(VENV)/.server  ## Start the stack and a simulated sensor, and show the results
	"$(BIN)/bandwatch" demo $(ARGS)

test: lint types imports proto-check pytest  ## Every check

lint: $(VENV)/.dev
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .

types: $(VENV)/.dev
	"$(BIN)/mypy"

imports: $(VENV)/.dev
	"$(BIN)/lint-imports"

proto-check: $(VENV)/.dev
	@fresh=$$(mktemp -d) && trap 'rm -r "$$fresh"' EXIT && $(call generate,"$$fresh") && \
	diff -r -x __init__.py -x __pycache__ "$$fresh/bandwatch/v1" bandwatch/v1 || \
	{ echo "bandwatch/v1 is out of date: run make proto"; exit 1; }

# Two workers of one thread each. Bytecode spares the tests' many processes half their start.
pytest: $(VENV)/.dev
	OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= "$(BIN)/pytest" -n 2 --dist loadgroup --no-loadscope-reorder $(ARGS)

slow: $(VENV)/.dev  ## The tests that take long, or need root
	"$(BIN)/pytest" -m slow $(ARGS)

benchmarks: $(VENV)/.dev  ## Every timed benchmark, or those in ARGS
	$(INSTALL) --quiet --group benchmarks
	"$(BIN)/python" -m benchmarks $(ARGS)

dashboards: $(VENV)/.dev  ## Regenerate the Grafana dashboards
	"$(BIN)/python" -m monitoring.dashboards

proto: $(VENV)/.dev  ## Regenerate bandwatch/v1 from proto/
	$(call generate,.)

pins: $(VENV)/.uv  ## Bring constraints.txt in line with pyproject.toml; ARGS=--upgrade moves on
	"$(BIN)/uv" pip compile pyproject.toml --all-extras --group dev --group benchmarks --universal --quiet \
		--python-version 3.11 --no-header --no-annotate -o constraints.txt $(ARGS)

$(VENV)/.uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Bandwatch needs Python 3.11 or newer: make PYTHON=python3.11")'
	test -x "$(BIN)/pip" || $(PYTHON) -m venv "$(VENV)"
	"$(BIN)/python" -m pip install --quiet -c constraints.txt uv
	touch "$@"

$(VENV)/.server: $(VENV)/.uv pyproject.toml constraints.txt
	$(INSTALL) -e '.[server]'
	touch "$@"

$(VENV)/.dev: $(VENV)/.uv pyproject.toml constraints.txt
	$(INSTALL) -e '.[all]' --group dev
	touch "$@"
