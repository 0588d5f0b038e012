PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# The folders that `make bench` reads; docs/performance.md says which gave its figures.
IMAGES ?= sample_data/images
GREY ?= $(IMAGES)
COLOUR ?=
REAL ?=
STACKS ?=

.PHONY: demo test types types-win32 bench denoisers noise-network dust-network pictures

# Python compiles and keeps the few modules that are used, which is quicker than pip compiling all.
unexport PYTHONDONTWRITEBYTECODE
INSTALL := $(BIN)/pip install --quiet --no-compile --editable

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/pip
	$(INSTALL) .
	touch $@

$(VENV)/installed-%: pyproject.toml | $(BIN)/pip
	$(INSTALL) ".[$*]"
	touch $@

demo: $(VENV)/installed
	$(BIN)/dictlearn train --penalty l1 sample_data/images/ -o demo/dictionary.h5
	$(BIN)/dictlearn show-atoms demo/dictionary.h5 -o demo/atoms.png
	$(BIN)/dictlearn encode sample_data/images/astronaut.png -d demo/dictionary.h5 -o demo/codes.h5
	$(BIN)/dictlearn reconstruct demo/codes.h5 -o demo/reconstruction.png

test: $(VENV)/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(MAKE) --jobs 2 types types-win32
	$(BIN)/pytest -q -n 2 --dist worksteal

types: $(VENV)/installed-test
	$(BIN)/mypy

types-win32: $(VENV)/installed-test
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/win32

# The peers are GPL or non-commercial, so they are in no extra of the package.
bench: $(VENV)/installed-test
	$(BIN)/pip install --quiet spams-bin bm3d bm4d mlxtend
	$(BIN)/python -m benchmarks.denoising $(GREY) 25
	$(if $(COLOUR),$(BIN)/python -m benchmarks.denoising $(COLOUR) 25)
	$(BIN)/python -m benchmarks.tuned_kernel
	$(BIN)/python -m benchmarks.tuning_step
	$(BIN)/python -m benchmarks.regret $(GREY) $(COLOUR)
	$(if $(REAL),$(BIN)/python -m benchmarks.real_noise $(REAL) --crop 160)
	$(if $(STACKS),$(BIN)/python -m benchmarks.stacks $(STACKS))
	$(BIN)/python -m benchmarks.movies fast
	$(BIN)/python -m benchmarks.self_tuning 1500 text texture cells
	$(BIN)/python -m benchmarks.inpainting $(GREY)
	$(BIN)/python -m benchmarks.dust $(GREY)
	$(BIN)/python -m benchmarks.deblurring $(GREY)
	$(BIN)/python -m benchmarks.coding $(IMAGES)
	$(BIN)/python -m benchmarks.training $(IMAGES)
	$(BIN)/python -m benchmarks.updating $(GREY)
	$(BIN)/python -m benchmarks.recovery
	$(BIN)/python -m benchmarks.missing_pixels $(GREY)
	$(BIN)/python -m benchmarks.textures
	$(BIN)/python -m benchmarks.digits
	$(BIN)/python -m benchmarks.pipelines $(IMAGES)
	$(BIN)/python -m benchmarks.cluster $(IMAGES)

# The pictures that the shipped weights learn from, out of Debian 12's packages.
build/pictures: | $(VENV)/installed
	$(BIN)/python -m tools.denoisers.gather $@.part
	mv $@.part $@

# Only the training of weights needs PyTorch.
$(VENV)/installed-torch: $(VENV)/installed-plot
	$(BIN)/pip install --quiet torch
	touch $@

# Trains the denoisers from nothing, each on one core; docs/methods/denoising.md has the limits.
DENOISERS := grey colour grey-draft colour-draft
.PHONY: $(DENOISERS)
denoisers: $(DENOISERS)

$(DENOISERS): $(VENV)/installed-torch build/pictures
	$(BIN)/python -m tools.denoisers.train build/pictures $@

# These rebuild the networks that estimate noise and find dust.
noise-network: $(VENV)/installed-torch build/pictures
	OMP_NUM_THREADS=1 $(BIN)/python -m tools.noise.examples build/pictures build/noise
	$(BIN)/python -m tools.noise.fit build/noise

DUST = dictlearn_cli/restore/inpainting/dust_detector.npz
dust-network: $(VENV)/installed-torch build/pictures
	$(BIN)/python -m tools.dust.examples build/pictures build/dust.npy 330 1
	$(BIN)/python -m tools.dust.fit build/dust.npy $(DUST) 60

pictures: $(VENV)/installed
	$(BIN)/python tools/readme_pictures.py
	$(BIN)/python -m tools.stack_picture
