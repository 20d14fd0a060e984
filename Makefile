# VENV may name an environment that exists; a torch in it is kept.
# TORCH_INDEX chooses another torch build: pytorch.org gives the index URL of each CUDA version, and of the CPU build.
VENV ?= .venv
PYTHON ?= python3
TORCH_INDEX ?=

BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip
STAMP := $(VENV)/.cddmsl-installed

.PHONY: install demo test lint benchmark

install: $(STAMP)
ifneq ($(TORCH_INDEX),)
.PHONY: $(STAMP)
endif

$(STAMP): pyproject.toml requirements.txt requirements-dev.txt $(wildcard projects/cddmsl_mmcv/*.py)
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
ifneq ($(TORCH_INDEX),)
	grep ^torch requirements.txt | $(PIP) install --force-reinstall --index-url $(TORCH_INDEX) -r /dev/stdin
endif
	$(PIP) install --editable ".[dev]"
	@# OpenCV's default build needs libGL, which servers often lack.
	$(BIN)/python -c "import cv2" 2>/dev/null || { \
		$(PIP) uninstall --yes opencv-python && $(PIP) install --force-reinstall --no-deps opencv-python-headless; }
	$(BIN)/python -c "import cv2, cddmsl"
	touch $@

demo: $(STAMP)
	$(BIN)/cddmsl demo

test: $(STAMP)
	$(BIN)/pytest

benchmark: $(STAMP)
	$(BIN)/python benchmarks/detector.py

lint: $(STAMP)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy
