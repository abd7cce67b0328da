PYTHON ?= python3
BIN = .venv/bin

.PHONY: demo test test-oldest bench

demo: .venv/installed-demo
	$(BIN)/python examples/profit.py

test: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m treesmith.runtime.build
	$(BIN)/pytest -n auto
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest -n auto tests/bounds_checks.py tests/splitting tests/search tests/tree

# The oldest Python and dependencies that pyproject.toml allows. The tests' own packages stay new,
# and so does typing-extensions, which they need.
test-oldest: .venv/installed-test
	$(BIN)/uv pip compile --quiet --no-deps --no-strip-extras --resolution lowest-direct --python-version 3.11 \
		--extra pandas --extra onnx --extra dask --extra builder --no-emit-package typing-extensions \
		pyproject.toml >.venv/oldest.txt
	$(BIN)/uv venv --quiet --allow-existing --python 3.11 .venv/oldest
	$(BIN)/uv pip install --quiet --python .venv/oldest --override .venv/oldest.txt --editable ".[test]"
	.venv/oldest/bin/python -m treesmith.runtime.build
	.venv/oldest/bin/pytest -n auto

bench: .venv/installed-bench
	$(BIN)/python -m benchmarks

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
