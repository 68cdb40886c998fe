PYTHON ?= python3
BIN := .venv/bin
# The jobs are many small matrix products, which BLAS threads slow down.
export OMP_NUM_THREADS := 1

.PHONY: demo test lint vignettes docs

demo: .venv/runtime
	$(BIN)/python -m frechetreg.demo

test: .venv/development
	$(BIN)/python -m pytest -q -n auto

lint: .venv/development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

vignettes: .venv/development
	$(BIN)/python tools/render_vignettes.py

docs: .venv/runtime
	$(BIN)/python -m pip install -q --group docs
	$(BIN)/mkdocs build --strict

.venv/runtime: pyproject.toml setup.cfg
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q "pip>=25.1"
	$(BIN)/python -m pip install -q --no-compile -e .
	touch $@

.venv/development: .venv/runtime
	$(BIN)/python -m pip install -q --no-compile -e ".[plot,sklearn,dask]" --group test --group lint
	touch $@
