# `make bench` and `make test` set everything up first, and say what they install.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# Read by the shell, so that nothing in a model's name or a URL is run.
export MODEL BASE_URL

.PHONY: bench test lint test-full test-live perf system

bench: system $(VENV)/.run  ## Run the pack: with MODEL=… BASE_URL=… on that model, else on the reference solutions
	$(BIN)/pytest -m cli40 $(if $(MODEL),--bench-model="$$MODEL",--verify-canonical) $(if $(BASE_URL),--bench-base-url="$$BASE_URL") $(ARGS)

test: system lint  ## Lint, types and the quick tests
	$(BIN)/pytest tests -n 2 -m "not heavy and not opt_in" $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-full: system $(VENV)/.dev  ## The heavy integrations, and the shipped packs on both back ends
	scripts/install-system.sh test
	$(BIN)/pytest tests -n 2 -m "heavy or opt_in" -rsfE $(ARGS)
	$(BIN)/pytest -q -n 2 -m cli40 --verify-canonical --bench-workspace=local
	$(BIN)/pytest -q -n 2 -m "cli40 or tb_sampler" --verify-canonical --bench-workspace=docker
	$(BIN)/pytest -q -n 2 -m cli40 --bench-audit --bench-workspace=local

test-live: system $(VENV)/.dev  ## A real small model, on Ollama and on llama.cpp; needs micromamba
	TERMBENCH_LIVE=1 $(BIN)/pytest tests/test_live.py -s $(ARGS)

perf: system $(VENV)/.dev  ## The figures in docs/performance.md; ARGS=--help lists the options
	$(BIN)/python -m benchmarks $(ARGS)

system:
	@PYTHON="$(PYTHON)" scripts/install-system.sh run

$(BIN)/pip: | system
	$(PYTHON) -m venv $(VENV)

$(VENV)/.run: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing pytest-termbench and its dependencies into $(VENV)"
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	@touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing pytest-termbench, its dependencies and the development tools into $(VENV)"
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@ $(VENV)/.run
