PYTHON ?= python$(shell cat .python-version)
export PATH := $(CURDIR)/.venv/bin:$(PATH)
export DVC_NO_ANALYTICS := 1
export ORT_DISABLE_TELEMETRY := 1

.PHONY: repro test pytest test-fast lint setup

# DVC needs no_scm unless git would track dvc.lock, which check-ignore tells by status 1.
# `status` refuses a faulty params.yaml before DVC has removed any output.
repro: setup
	@git check-ignore -q dvc.lock 2>/dev/null; [ $$? = 1 ] || .venv/bin/dvc config --local core.no_scm true
	.venv/bin/python cli.py status
	.venv/bin/dvc repro

test:
	@$(MAKE) --no-print-directory --jobs 2 lint pytest

pytest: setup
	.venv/bin/pytest -n 2 --dist loadfile --no-loadscope-reorder

test-fast: setup
	.venv/bin/pytest -n 2 --dist loadfile -m "not slow"

lint: setup
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/lint-imports
	.venv/bin/mypy

setup: .venv/installed

# pip would compile the libraries on one core, and their own tests with them.
.venv/installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --no-compile --requirement requirements.txt --editable .
	.venv/bin/python -W ignore -m compileall -q -j 0 -x /tests/ .venv/lib
	touch $@
