BIN := .venv/bin

# PYTHON may name the interpreter. It is looked for only when an environment has to be made.
VERSION := $(shell cat .python-version)
NEW_PYTHON = $(or $(shell scripts/find-python $(PYTHON)),$(error hcmr needs Python $(VERSION) or \
	later. Get it from python.org or with `uv python install $(VERSION)`, and run make again))

# Debian packages, for the tests and for the peers in the benchmarks.
TEST_PACKAGES := gnuradio libiio0 libsoapysdr-dev g++ chromium git
BENCH_PACKAGES := gnuradio libliquid-dev gcc libc6-dev

# The release that benchmarks compare with.
RELEASE := d79a6cc

# The modules of the API reference.
PUBLIC := hcmr_app hcmr_app.generate hcmr_app.experiments.sweep hcmr_app.storage.report \
	mac.slots mac.ledger mac.schemes.layout mac.schemes.validator \
	phy phy.coding phy.ofdm phy.precoding phy.receiver phy.error_rate \
	phy.radio.interface phy.radio.medium phy.radio.scenario phy.radio.settings phy.radio.sim.medium

.PHONY: demo test kernels wheel lint docs bench lock FORCE

demo: .venv/installed
	$(BIN)/python scripts/demo.py

test: .venv/installed-dev
	scripts/need-packages $(TEST_PACKAGES)
	scripts/unpack-iiod
	$(MAKE) --no-print-directory --jobs 2 --output-sync wheel lint kernels docs
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal --durations 10

# Where PYTHONDONTWRITEBYTECODE is set, each process of the tests would compile all that it imports.
kernels: .venv/installed-dev
	$(BIN)/python -m compileall -q hcmr_app mac phy
	$(BIN)/python scripts/compile.py

wheel: .venv/installed-dev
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
	$(BIN)/uv pip compile pyproject.toml --extra dev --universal --python-version $(VERSION) \
		--upgrade --no-header --no-annotate --quiet --output-file requirements-dev.txt

INSTALL := install --quiet --constraint requirements-dev.txt
export PIP_DISABLE_PIP_VERSION_CHECK := 1

build/release/installed: | $(BIN)/pip
	$(BIN)/python -m venv --clear build/release
	git archive --prefix source/ $(RELEASE) | tar -x -C build/release
	build/release/bin/pip $(INSTALL) build/release/source
	touch $@

# An environment that an older Python made is made again.
$(BIN)/pip: $(if $(shell scripts/find-python $(BIN)/python),,FORCE)
	@"$(NEW_PYTHON)" -c 'import ensurepip' 2>/dev/null || scripts/need-packages python3-venv
	"$(NEW_PYTHON)" -m venv --clear .venv

.venv/installed: pyproject.toml requirements-dev.txt $(BIN)/pip
	$(BIN)/pip $(INSTALL) --editable .
	touch $@

# uv is quicker than pip, and scripts/check-wheel then finds every package in its cache.
.venv/installed-dev: pyproject.toml requirements-dev.txt $(BIN)/pip
	$(BIN)/pip $(INSTALL) uv
	$(BIN)/uv --system-certs pip $(INSTALL) --compile-bytecode --python $(BIN)/python \
		--editable '.[dev]'
	touch $@ .venv/installed
