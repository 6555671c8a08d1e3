BIN := .venv/bin
PORT ?= 8000
ENGINE ?= chromium
MINUTES ?= 20
# Runs that share a work tree take turns to install and to build.
LOCKED := mkdir -p .cache && flock .cache/build.lock

.PHONY: test-npm test-startup test-marimo demo demo-site test soak bench chart dist lint format tools browsers served-wheels

dist: tools
	@$(LOCKED) $(BIN)/python build/dist.py

demo-site: dist
	@$(LOCKED) sh build/demo-site.sh .cache/demo

demo: demo-site
	@PYTHONPATH=pkg $(BIN)/python -m offmain._cli serve .cache/demo --port $(PORT)

# Two processes take test files from one queue. More would starve the browsers on a 2-core machine.
test: lint dist browsers
	$(BIN)/pytest --quiet --numprocesses=2 --dist=loadgroup --no-loadscope-reorder $(ARGS)

soak: dist browsers
	JSC_useOMGJIT=1 OFFMAIN_SOAK_MINUTES=$(MINUTES) \
		$(BIN)/pytest --quiet --capture=no tests/browser/soak/run.py -k "$(ENGINE)" $(ARGS)

test-marimo: dist browsers
	$(BIN)/pytest --quiet tests/browser/notebooks/run_marimo.py -k "$(ENGINE)" $(ARGS)

test-startup: dist browsers
	$(BIN)/pytest --quiet tests/browser/startup/run.py -k "$(ENGINE)" $(ARGS)

test-npm: dist browsers
	$(BIN)/pytest --quiet tests/browser/run_npm_projects.py $(ARGS)

bench: dist browsers
	@PYTHONPATH=tests/browser $(BIN)/python tests/bench/run.py $(ARGS)

chart: tools
	$(BIN)/uv run --quiet --script tests/bench/chart.py

lint: tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=pkg $(BIN)/lint-imports
	npx biome ci .
	npx tsc -p tsconfig.json
	npx tsc -p tsconfig.worker.json
	npx tsc -p tsconfig.node.json

format: tools
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	npx biome check --write .

tools:
	@$(LOCKED) sh build/install-tools.sh

browsers:
	@$(LOCKED) sh build/install-browsers.sh

served-wheels: tools
	@$(LOCKED) sh build/download-served-wheels.sh .cache/wheels
