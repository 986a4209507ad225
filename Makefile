# Each target does its own set-up, and needs only Python 3.11+.
PYTHON ?= python3
BIN := .venv/bin
# The tests start hundreds of commands, and each would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test chaos lint bench

demo: .venv/.sandbox
	$(BIN)/starfeed demo $(ARGS)

test: .venv/.dev
	$(BIN)/pytest -n 2 --dist worksteal $(ARGS)

chaos: .venv/.dev .venv-peers/.peers
	$(BIN)/pytest -n 2 --dist loadfile tests/chaos/*_checks.py
	$(BIN)/python -m tests.chaos $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv-bench/.bench .venv-peers/.peers .venv-0.1/.release
	.venv-bench/bin/python -m benchmarks $(ARGS)

# A stamp is named after the extra that it installs.
.venv/.sandbox .venv/.dev: .venv/.%: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet -c constraints.txt -e '.[$*]'
	@touch $@

# The tools that starfeed is compared with have pins of their own.
.venv-bench/.bench: pyproject.toml benchmarks/constraints.txt | .venv-bench/bin/pip
	.venv-bench/bin/pip install --quiet -c constraints.txt -c benchmarks/constraints.txt -e '.[bench]'
	@touch $@

# dbt's pins clash with those in constraints.txt.
.venv-peers/.peers: benchmarks/constraints.txt | .venv-peers/bin/pip
	.venv-peers/bin/pip install --quiet -c $< dbt-core dbt-postgres 'dlt[postgres]' pyarrow lxml pika
	@touch $@

# Release 0.1, as a baseline and as the writer of warehouses to upgrade.
.venv-0.1/.release: | .venv-0.1/bin/pip
	git archive --prefix=.venv-0.1/source/ 9ce7a6b | tar -x
	.venv-0.1/bin/pip install --quiet -c .venv-0.1/source/constraints.txt ./.venv-0.1/source
	@touch $@

$(BIN)/pip .venv-bench/bin/pip .venv-peers/bin/pip .venv-0.1/bin/pip: %/bin/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("starfeed needs Python 3.11+; name one with: make PYTHON=python3.11")'
	$(PYTHON) -m venv $*
