PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-firmware test-vendors lint docs bench bench-quick

demo: .venv/base
	$(BIN)/robotrl train quadruped-drive --workers 2

# Many tests wait on a virtual robot in real time, so there are more workers than cores.
test: .venv/dev
	env -u PYTHONDONTWRITEBYTECODE OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 4 --dist worksteal

test-firmware: .venv/dev
	$(MAKE) -C drivers/firmware
	$(MAKE) -C drivers/firmware I2C=1 BUILD=build/i2c
	$(MAKE) -C drivers/firmware/imu_lines
	$(CC) -O2 -Wall -Wextra -Werror -isystem /usr/include/simavr -o drivers/firmware/build/uno tests/firmware/uno.c -lsimavr -lelf
	$(BIN)/pytest tests/firmware/check_firmware.py tests/firmware/check_imu_sketch.py

# VENDORS=FOLDER: see the test.
test-vendors: .venv/dev
	$(BIN)/pytest tests/vendors/check_vendors.py

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Writes the generated pages again, and builds the manual into site/.
docs: .venv/dev
	$(BIN)/python docs/generate.py
	$(BIN)/mkdocs build --strict

bench: .venv/dev
	set -e; for script in benchmarks/bench_*.py; do $(BIN)/python $$script; done

bench-quick: .venv/dev
	$(BIN)/python benchmarks/bench_readme.py

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/base: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch .venv/base $@
