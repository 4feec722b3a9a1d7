PYTHON ?= python3
VENV ?= .venv
# The CUDA release that CuPy is installed for: 12 or 13. The tests read it even without a GPU.
CUDA ?= 13
ARGS ?=

BIN := $(VENV)/bin
CUPY := $(if $(filter Linux,$(shell uname -s)),cuda$(CUDA),images)
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: mnist test lint types test-cupy test-cupy-quick test-gpu test-lowest test-trainers bench bench-micro bench-gpu soak bytecode setup

mnist: $(VENV)/.base
	$(BIN)/python examples/mnist/train.py $(ARGS)

test: lint types bytecode
	$(BIN)/pytest --numprocesses=auto --maxprocesses=8 $(ARGS)

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check

# mypy cannot follow pyproject.toml's folder mapping, so show it the package as it is installed.
types: $(if $(wildcard $(BIN)/mypy),,setup)
	@tree=$$(mktemp -d) && trap 'rm -r $$tree' EXIT && mkdir $$tree/feedline && \
	ln -s $(CURDIR)/api/* $(addprefix $(CURDIR)/,reader program executor) $$tree/feedline && \
	MYPYPATH=$$tree $(BIN)/mypy -p feedline

# The real CuPy on a stand-in for the driver. Needs Linux and gcc, and no GPU.
test-cupy: setup
	$(BIN)/python -m tests.standin $(BIN)/pytest -m cuda --numprocesses=auto --timeout=900 $(ARGS)

test-cupy-quick: setup
	$(BIN)/python -m tests.standin $(BIN)/pytest tests/standin tests/executor/cuda -m cuda \
		-k 'standin or allocates_only or (extremes and not example)' $(ARGS)

# All tests, with each dependency at the lowest version that pyproject.toml allows.
test-lowest:
	mkdir -p build && $(PYTHON) -m tests.lowest > build/lowest.txt
	PIP_CONSTRAINT=$(CURDIR)/build/lowest.txt $(MAKE) setup VENV=.venv-lowest
	.venv-lowest/bin/pytest --numprocesses=auto --maxprocesses=8 $(ARGS)

# Lightning, accelerate, Hugging Face's Trainer and JAX on two CPU ranks, and the guides' recipes.
test-trainers: setup
	$(INSTALL) accelerate datasets jax lightning torch transformers
	FEEDLINE_TEST_TRAINERS=1 $(BIN)/pytest tests/trainers tests/reader/loader \
		tests/reader/test_frameworks.py tests/reader/pipeline/test_guide.py $(ARGS)

# Needs the CUDA toolkit, or else `$(BIN)/pip install 'cupy-cuda$(CUDA)x[ctk]'`.
test-gpu: setup
	$(BIN)/python -c "from feedline import fluid; fluid.Executor(fluid.CUDAPlace(0))"
	FEEDLINE_TEST_GPU=1 $(BIN)/pytest -m cuda $(ARGS)

bench: $(VENV)/.bench bytecode
	$(BIN)/python -m benchmarks.compare $(ARGS)

bench-micro: setup
	$(BIN)/pytest benchmarks $(ARGS)

bench-gpu: setup
	$(BIN)/python -m benchmarks.gpu --write docs/cuda.md $(ARGS)

soak: setup
	$(BIN)/python -m benchmarks.soak $(ARGS)

# As pip installs it. Under PYTHONDONTWRITEBYTECODE, every worker would compile the package anew.
bytecode: | $(BIN)/python
	$(BIN)/python -m compileall -q api reader program executor tests

setup: $(VENV)/.test

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml | $(BIN)/python
	$(INSTALL) --editable .
	@touch $@

$(VENV)/.test: pyproject.toml | $(BIN)/python
	$(INSTALL) --editable '.[test,$(CUPY)]'
	@touch $@ $(VENV)/.base

$(VENV)/.bench: pyproject.toml | $(BIN)/python
	$(INSTALL) --editable '.[images,tables]' matplotlib psutil
	@touch $@ $(VENV)/.base
