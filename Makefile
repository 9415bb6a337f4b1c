PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: install demo test

install: $(VENV)/.installed

$(VENV)/.installed: requirements.txt constraints.txt pyproject.toml .python-version
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --editable .
	touch $@

$(VENV)/.test-tools: $(VENV)/.installed
	$(INSTALL) --editable '.[test]'
	touch $@

# Everything goes under demo/, so that a map or a model of your own is left alone.
demo: install
	mkdir -p demo
	ln -sfn ../examples demo/examples
	cd demo && $(BIN)/tpm-stability-map --yaml ../TPM.yaml
	cd demo && $(BIN)/tpm-stability-train
	cd demo && $(BIN)/cobaya-run --force examples/tpm_chain.yaml > chain.log || (cat chain.log; false)
	cd demo && $(BIN)/tpm-stability-viz --model tpm_stability_model.pt --chain chains/tpm_example
	cd demo && $(BIN)/tpm-stability-map --yaml examples/tpm_chain.yaml --audit chains/tpm_example.vetoed.json
	@grep -h "Saw .* proposals" demo/chain.log
	rm -rf demo/chains/simulated_cmb*
	cd demo && $(BIN)/tpm-emulate run examples/simulated_cmb.yaml

test: $(VENV)/.test-tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy
	$(BIN)/python -m pytest -q -n 2 --dist worksteal
