PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: types

# mypy cannot follow pyproject.toml's folder mapping, so show it the package as it is installed.
types:
	@tree=$$(mktemp -d) && trap 'rm -r $$tree' EXIT && mkdir $$tree/feedline && \
	ln -s $(CURDIR)/api/* $(addprefix $(CURDIR)/,reader program executor) $$tree/feedline && \
	MYPYPATH=$$tree $(BIN)/mypy -p feedline
