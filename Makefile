PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
# Libraries are compiled as they are first used, which is far quicker than compiling them all.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-gpu lint pytest install benchmark

run: $(INSTALLED)
	$(BIN)/python train.py --task clb
	$(BIN)/python evaluate.py runs/clb

test: $(INSTALLED)
	$(MAKE) --jobs 2 lint pytest

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

pytest: $(INSTALLED)
	OMP_NUM_THREADS=1 NUMBA_NUM_THREADS=1 $(BIN)/pytest --numprocesses logical --maxprocesses 4 --dist worksteal

test-gpu: $(INSTALLED)
	$(BIN)/python -c "import observer_nets.devices as d; d.find_device('cuda')"
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses logical --maxprocesses 6 \
		$(patsubst %,tests/test_%.py,on_cuda cuda_graph cnn score_observer simulators streams)

benchmark: $(INSTALLED)
	$(BIN)/python benchmarks/accuracy.py clb lumpy bke speckle --seeds 3
	$(BIN)/python benchmarks/backgrounds.py
	$(BIN)/python benchmarks/speed.py all
	$(BIN)/python benchmarks/reader_speed.py
	$(BIN)/python benchmarks/volume_speed.py
	$(BIN)/python benchmarks/dose_study.py speed
	$(BIN)/python benchmarks/chain.py projection large training
	$(BIN)/python benchmarks/unknown_signals.py speed
	$(BIN)/python benchmarks/design.py points

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --no-compile --editable ".[dev]"
	$(BIN)/python -c "import observer_nets.api, observer_nets.report.plots, lightning, torchvision"
	touch $@
