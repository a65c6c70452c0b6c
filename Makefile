# make train [DATASET=demo] [CONFIG=paper/photo] [SEED=1] [SET="model.dim=256 train.lr=1e-3"]
#            [GPUS=4] [RUN=folder] [OVERWRITE=1]
DATASET ?= demo
GPUS ?= 1
RUN ?= runs/$(notdir $(patsubst %/,%,$(DATASET)))$(subst $() ,,$(addprefix -,$(subst /,-,$(basename $(CONFIG)))))$(if $(SEED),-seed$(SEED))
PINNED_PYTHON := $(shell command -v python$$(cat .python-version))
CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))) micromamba)

VENV := .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/installed
EXTENSIONS := .conda/extensions
quote = '$(subst ','\'',$(1))'
SIGNA := $(BIN)/signa-scale
LAUNCH := $(if $(filter 1,$(GPUS)),$(SIGNA),PATH="$(CURDIR)/$(BIN):$$PATH" GPUS=$(GPUS) launch/one-node.sh)
SETTINGS := $(if $(SEED),train.seed=$(SEED)) $(SET)
# The command line alone decides the settings, so an earlier SET or CONFIG is never kept unseen.
RESUME := $(if $(filter-out 0 no false,$(OVERWRITE)),--overwrite,--resume --no-keep-settings)

.PHONY: train install test test-extensions test-wheel examples lint bench gpu-check reproduce

train: $(INSTALLED)
	$(LAUNCH) train $(call quote,$(DATASET)) -o $(call quote,$(RUN)) $(RESUME) \
		$(foreach config,$(CONFIG),-c $(call quote,$(config))) $(foreach setting,$(SETTINGS),--set $(call quote,$(setting)))
	$(LAUNCH) embed $(call quote,$(RUN))
	$(SIGNA) evaluate $(call quote,$(RUN))

# TORCH=cpu, cu126 or cu132 overrides the choice of build, as on a login node without a GPU.
install:
	test -x $(BIN)/pip || $(or $(PYTHON),$(PINNED_PYTHON),python3) -m venv $(VENV)
	$(BIN)/pip install --quiet --no-deps $$($(BIN)/python -m signa_scale.runtime.torch_build $(TORCH))
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $(INSTALLED)

# A later change of dependencies keeps the torch build that is already there.
.venv/installed: pyproject.toml
	if test -e $@; then $(BIN)/pip install --quiet --editable '.[dev]' && touch $@; else $(MAKE) install; fi

# pyg-lib is not on PyPI, so PyG's compiled samplers get an environment of their own.
$(EXTENSIONS)/installed: PACKAGES := python=3.12 'pyg-lib=0.4.0=cpu*' pytorch_sparse
# The simulated GPU needs a torch without CUDA. This is the version that a V100 gets.
.conda/cpu-torch/installed: PACKAGES := 'pytorch=2.14=cpu*'
# These builds bring their own Python and torch, which are older than pyproject.toml asks for.
OTHER_DEPENDENCIES := import tomllib; project = tomllib.load(open("pyproject.toml", "rb"))["project"]; \
	print(*(each for each in project["dependencies"] if not each.startswith("torch>")))
.conda/%/installed: pyproject.toml
	rm -rf $(@D)
	$(CONDA) create --yes --quiet --prefix ./$(@D) --override-channels --channel conda-forge $(PACKAGES) pip
	$(@D)/bin/python -m pip install --quiet pytest $$($(@D)/bin/python -c '$(OTHER_DEPENDENCIES)')
	$(@D)/bin/python -m pip install --quiet --no-deps --ignore-requires-python --editable .
	touch $@

test: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/pytest --quiet --numprocesses 2 --dist worksteal

test-extensions: $(EXTENSIONS)/installed
	SIGNA_REQUIRE_EXTENSIONS=1 $(EXTENSIONS)/bin/python -m pytest --quiet \
		tests/sampling/test_sampling.py tests/nn/test_gconv.py \
		tests/sampling/test_weights.py::test_sampled_blocks_have_the_whole_graphs_weights

# Builds the wheel and trains with it, in a new environment outside the checkout.
test-wheel: $(INSTALLED)
	PYTHON=$(BIN)/python tests/check-install.sh wheel

examples: $(INSTALLED)
	for script in examples/*.py; do $(BIN)/python $$script || exit; done

# DATASETS="photo cs" and SEEDS=0 narrow it; OURS=1 runs our presets in place of Table 9's.
reproduce: $(INSTALLED)
	$(SIGNA) reproduce -o runs/reproduce $(DATASETS) $(if $(SEEDS),--seeds $(SEEDS)) $(if $(OURS),--ours) \
		$(foreach setting,$(SET),--set $(call quote,$(setting)))

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# FLICKR=path/to/adj_full.npz spares the download: a step's time depends on the edges alone.
bench: $(INSTALLED) $(EXTENSIONS)/installed
	$(BIN)/python -m benchmarks.mlp_step
	$(BIN)/python -m benchmarks.time_to_accuracy photo
	$(BIN)/python -m benchmarks.encoders photo
	$(BIN)/python -m benchmarks.ppi_step
	$(EXTENSIONS)/bin/python -m benchmarks.gconv_step $(if $(FLICKR),$(call quote,$(FLICKR)))
	$(BIN)/python -m benchmarks.gconv_embed

# Installs nothing: it uses .venv if there is one, else PYTHON or python3, and the torch that it has.
gpu-check:
	$(if $(wildcard $(INSTALLED)),$(BIN)/python,$(or $(PYTHON),python3)) -m benchmarks.gpu $(ARGS)
