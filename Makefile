# Each target installs what it lacks. See docs/development.md.

BUILD ?= build
export JOBS ?= $(shell nproc)
# Downloads live outside the checkout, so that every clone shares them.
export KERNSMITH_TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/kernsmith-tools
export KERNSMITH_VENV ?= $(KERNSMITH_TOOLS)/venv
export CMAKE_GENERATOR ?= Ninja
# The Python of the machine with the GPU, and the one that tests the oldest PyTorch.
export KIT_PYTHON_VERSION ?= 3.12
export OLDEST_TORCH_PYTHON ?= python3
SECONDS ?= 600
FUZZERS ?= descriptor npy npz safetensors gguf index import bundle ptx

COMPILE = cmake --build $(BUILD) --parallel $(JOBS)
CTEST = ctest --test-dir $(BUILD) --parallel $(JOBS) --output-on-failure --no-tests=error --progress

.PHONY: all demo test test-full test-asan test-tsan fuzz fuzzers bench conformance lint format \
  gpu-kit test-oldest-torch portable clean configure test-tools quantisers llama-cpp head-start
.NOTPARALLEL:

all: configure
	$(COMPILE)

demo: configure
	$(COMPILE) --target kernsmith-command
	@scripts/demo.sh $(BUILD)

test: head-start lint all
	$(CTEST) --exclude-regex '^[^.]*Slow'

test-full: head-start lint portable quantisers llama-cpp
	$(CTEST)
	@$(MAKE) --no-print-directory test-oldest-torch test-asan test-tsan

test-oldest-torch: portable
	@scripts/install.sh oldest-torch
	KERNSMITH_BUILD_DIR=$(BUILD) $(KERNSMITH_TOOLS)/oldest-torch/bin/python -m pytest --quiet \
	  -p no:cacheprovider -n $(JOBS) -m "not slow" tests/backend tests/python/test_libraries.py

test-asan: SANITIZE = address,undefined
test-tsan: SANITIZE = thread
test-asan test-tsan: test-%: test-tools
	@$(MAKE) --no-print-directory configure BUILD=$(BUILD)/$* OPTIONS=-DKERNSMITH_SANITIZE=$(SANITIZE)
	cmake --build $(BUILD)/$* --parallel $(JOBS) --target $(or $(TARGETS),sanitized_tests)
	@scripts/sanitize.sh $* $(BUILD)/$* $(ARGS)

fuzz: fuzzers
	@scripts/fuzz.sh $(BUILD)/fuzz $(SECONDS) $(FUZZERS)

# The command makes some of the seeds.
fuzzers: configure
	$(COMPILE) --target kernsmith-command
	@scripts/install.sh fuzz-tools
	@CXX=clang++ cmake -B $(BUILD)/fuzz --log-level=WARNING -DKERNSMITH_BENCHMARKS=OFF \
	  -DKERNSMITH_SANITIZE=address,undefined,fuzzer-no-link
	cmake --build $(BUILD)/fuzz --parallel $(JOBS) --target $(FUZZERS:%=fuzz_%)
	python3 tests/fuzz/seeds.py $(BUILD)/bin/kernsmith $(BUILD)/fuzz/inputs $(FUZZERS)

bench: quantisers llama-cpp all
	PYTHONPATH=$(BUILD)/python $(KERNSMITH_VENV)/bin/python bench/peers/run.py --build $(BUILD) $(ARGS)

conformance: test-tools configure
	$(COMPILE) --target _core
	PYTHONPATH=$(BUILD)/python $(KERNSMITH_VENV)/bin/python tests/backend/conformance.py $(ARGS)

# FILES limits these two to some files or folders.
lint: test-tools configure
	@scripts/lint.sh check $(BUILD) $(FILES)

format: test-tools
	@scripts/lint.sh format $(BUILD) $(FILES)

gpu-kit: portable
	$(CTEST) --tests-regex OpCases.Generate
	PYTHONPATH=$(BUILD)/python $(KERNSMITH_VENV)/bin/python tests/kit/record.py $(BUILD)/recordings
	@packages=$$(scripts/install.sh kit-packages) && \
	  scripts/pack-gpu-kit.sh $(BUILD) $(BUILD)/gpu-kit "$$packages"

portable: test-tools all
	$(COMPILE) --target portable_core

clean:
	cmake --build $(BUILD) --target clean

configure:
	@cxx=$$(scripts/install.sh compilers) && export CXX="$${CXX:-$$cxx}" && \
	  nvrtc=$$(scripts/install.sh nvrtc) && python="$(KERNSMITH_VENV)/bin/python" && \
	  { [ -x "$$python" ] || python=; } && \
	  cmake -B $(BUILD) --log-level=WARNING $(OPTIONS) \
	    -DKERNSMITH_NVRTC_DIR="$$nvrtc" -DKERNSMITH_PYTHON="$$python"

test-tools:
	@scripts/install.sh test-tools

quantisers llama-cpp: test-tools
	@scripts/install.sh $@

# Installing the test tools takes minutes on one core, so what needs none of them compiles meanwhile.
head-start:
	@$(MAKE) --no-print-directory configure
	@scripts/install.sh test-tools & tools=$$!; \
	  $(COMPILE) --target kernsmith-command; built=$$?; wait $$tools && exit $$built
