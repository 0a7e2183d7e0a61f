# `make bench` and `make test` set everything up first, and say what they install.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# Read by the shell, so that nothing in a model's name or a URL is run.
export MODEL BASE_URL
# Or each of the tests' many pytest processes would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: bench test lint test-full test-live perf system root

bench: $(VENV)/.run  ## Run the pack: with MODEL=… BASE_URL=… on that model, else on the reference solutions
	$(if $(MODEL),,$(if $(findstring command,$(origin BASE_URL)),$(error BASE_URL needs MODEL=NAME too)))
	$(BIN)/pytest -m cli40 $(if $(MODEL),--bench-model="$$MODEL" $(if $(BASE_URL),--bench-base-url="$$BASE_URL"),--verify-canonical) $(ARGS)

# On a new machine, the root is built while the development tools are installed and run.
test: $(VENV)/.run  ## Lint, types and the quick tests
	@scripts/install-system.sh test
	@$(MAKE) --no-print-directory -j2 root lint
	$(BIN)/pytest tests -n 3 -m "not heavy and not opt_in" $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

test-full: $(VENV)/.dev root  ## The heavy integrations, and the shipped packs on both back ends
	@scripts/install-system.sh test
	@scripts/install-system.sh full
	@scripts/install-docker-tools.sh
	$(BIN)/pytest tests -n 3 -m "heavy or opt_in" --ignore=tests/workspace/test_kubernetes_cluster.py -rsfE $(ARGS)
	$(BIN)/pytest -q --bench-jobs 4 -m "cli40 or oncall" --verify-canonical --bench-workspace=local
	$(BIN)/pytest -q --bench-jobs 4 -m "cli40 or oncall or tb_sampler" --verify-canonical --bench-workspace=docker
	$(BIN)/pytest -q -n 2 -m cli40 --bench-audit --bench-workspace=local
	@scripts/install-system.sh cluster
	scripts/test-cluster.sh run $(BIN)/pytest tests/workspace/test_kubernetes_cluster.py -n 2 -rsfE

test-live: $(VENV)/.dev root  ## A real small model, on Ollama and on llama.cpp; needs micromamba
	@scripts/install-system.sh live
	TERMBENCH_LIVE=1 $(BIN)/pytest tests/test_live.py -s $(ARGS)

perf: $(VENV)/.dev root  ## The figures in docs/performance.md; ARGS=--help lists the options
	@scripts/install-system.sh perf
	$(BIN)/python -m benchmarks $(ARGS)

system:
	@PYTHON="$(PYTHON)" scripts/install-system.sh run

# With the archive in the cache, the docker back end imports it and asks no registry.
root: $(VENV)/.run
	@! command -v mmdebstrap >/dev/null || $(BIN)/python -u -c 'from pytest_termbench.workspace import debian; debian.root_tar((), print)'

# A stamp is written last, so whatever was cut short is done again.
define install
	@$(BIN)/python -m pip --version >/dev/null 2>&1 || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable $(1)
	@touch $@
endef

$(VENV)/.run: pyproject.toml constraints.txt | system
	@echo "Installing pytest-termbench and its dependencies into $(VENV)"
	$(call install,.)

# Most of their modules are never imported, and compiling them takes half of the time.
$(VENV)/.dev: $(VENV)/.run
	@echo "Installing the development tools into $(VENV)"
	$(call install,'.[dev]' --no-compile)
