PYTHON ?= python3
BIN := .venv/bin

# Debian packages, for the tests and for the peers in the benchmarks.
TEST_PACKAGES := gnuradio libiio0 chromium git
BENCH_PACKAGES := gnuradio libliquid-dev gcc libc6-dev

.PHONY: demo test lint bench lock

demo: .venv/installed
	$(BIN)/python scripts/demo.py

test: .venv/installed-dev
	scripts/need-packages $(TEST_PACKAGES)
	$(MAKE) --no-print-directory lint
	$(BIN)/python scripts/compile.py
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal --durations 10

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-dev
	scripts/need-packages $(BENCH_PACKAGES)
	$(BIN)/python benchmarks/modem_speed.py
	$(BIN)/python benchmarks/medium.py
	$(BIN)/python benchmarks/shuffle_speed.py
	$(BIN)/python benchmarks/jobs.py
	$(BIN)/python benchmarks/features.py
	$(BIN)/python benchmarks/scaling.py
	$(BIN)/python benchmarks/packed.py

lock: .venv/installed-dev
	$(BIN)/uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file requirements-dev.txt

$(BIN)/pip:
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || scripts/need-packages python3-venv
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml requirements-dev.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint requirements-dev.txt --editable .
	touch $@

.venv/installed-dev: pyproject.toml requirements-dev.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint requirements-dev.txt --editable '.[dev]'
	touch $@ .venv/installed
