PYTHON ?= python3
BIN := .venv/bin

# Debian packages, for the tests and for the peers in the benchmarks.
TEST_PACKAGES := gnuradio libiio0 chromium git
BENCH_PACKAGES := gnuradio libliquid-dev gcc libc6-dev

# The release that benchmarks compare with.
RELEASE := d79a6cc

# The modules of the API reference.
PUBLIC := hcmr_app hcmr_app.generate hcmr_app.experiments.sweep hcmr_app.storage.report \
	mac.slots mac.ledger mac.schemes.layout mac.schemes.validator \
	phy phy.coding phy.ofdm phy.precoding phy.receiver phy.error_rate \
	phy.radio.interface phy.radio.medium phy.radio.scenario phy.radio.settings phy.radio.sim.medium

.PHONY: demo test lint docs bench lock

demo: .venv/installed
	$(BIN)/python scripts/demo.py

test: .venv/installed-dev
	scripts/need-packages $(TEST_PACKAGES)
	scripts/unpack-iiod
	$(MAKE) --no-print-directory lint docs
	$(BIN)/python scripts/compile.py
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal --durations 10
	scripts/check-wheel

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-dev
	$(BIN)/pdoc --docformat google --no-show-source --template-directory scripts/api \
		--output-directory build/api $(PUBLIC)

bench: .venv/installed-dev build/release/installed
	scripts/need-packages $(BENCH_PACKAGES)
	$(BIN)/python benchmarks/modem_speed.py
	$(BIN)/python benchmarks/ldpc_speed.py
	$(BIN)/python benchmarks/medium.py
	$(BIN)/python benchmarks/shuffle_speed.py
	$(BIN)/python benchmarks/jobs.py
	$(BIN)/python benchmarks/features.py
	$(BIN)/python benchmarks/scaling.py
	$(BIN)/python benchmarks/packed.py

lock: .venv/installed-dev
	$(BIN)/uv pip compile pyproject.toml --extra dev --universal --python-version 3.14 --upgrade \
		--no-header --no-annotate --quiet --output-file requirements-dev.txt

build/release/installed: | $(BIN)/pip
	$(PYTHON) -m venv build/release
	git archive --prefix source/ $(RELEASE) | tar -x -C build/release
	build/release/bin/pip install --quiet --constraint requirements-dev.txt build/release/source
	touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || scripts/need-packages python3-venv
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml requirements-dev.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint requirements-dev.txt --editable .
	touch $@

.venv/installed-dev: pyproject.toml requirements-dev.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint requirements-dev.txt --editable '.[dev]'
	touch $@ .venv/installed
