PYTHON ?= python3
BIN = .venv/bin

.PHONY: demo test bench

demo: .venv/installed-demo
	$(BIN)/python examples/profit.py

# A kernel that is called by address cannot raise, and only reports a bad index; -W makes that a failure.
test: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -n auto
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest -W error::pytest.PytestUnraisableExceptionWarning \
		tests/bounds_checks.py tests/splitting tests/search

bench: .venv/installed-bench
	$(BIN)/python -m benchmarks

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
