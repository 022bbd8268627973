# Each target installs what it lacks. See docs/development.md.

BUILD ?= build
export JOBS ?= $(shell nproc)
# Downloads live outside the checkout, so that every clone shares them.
export KERNSMITH_TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/kernsmith-tools
export KERNSMITH_VENV ?= $(KERNSMITH_TOOLS)/venv
export CMAKE_GENERATOR ?= Ninja

COMPILE = cmake --build $(BUILD) --parallel $(JOBS)
CTEST = ctest --test-dir $(BUILD) --parallel $(JOBS) --output-on-failure --no-tests=error --progress

.PHONY: all demo test test-full conformance lint format gpu-kit clean configure test-tools head-start
.NOTPARALLEL:

all: configure
	$(COMPILE)

demo: configure
	$(COMPILE) --target kernsmith-command
	@scripts/demo.sh $(BUILD)

test: head-start lint all
	$(CTEST) --exclude-regex '^[^.]*Slow'

test-full: head-start lint all
	$(CTEST)

conformance: test-tools configure
	$(COMPILE) --target _core
	PYTHONPATH=$(BUILD)/python $(KERNSMITH_VENV)/bin/python tests/backend/conformance.py $(ARGS)

# FILES limits these two to some files or folders.
lint: test-tools configure
	@scripts/lint.sh check $(BUILD) $(FILES)

format: test-tools
	@scripts/lint.sh format $(BUILD) $(FILES)

gpu-kit: test-tools all
	$(CTEST) --tests-regex OpCases.Generate
	@scripts/pack-gpu-kit.sh $(BUILD) $(BUILD)/gpu-kit

clean:
	cmake --build $(BUILD) --target clean

configure:
	@cxx=$$(scripts/install.sh compilers) && export CXX="$${CXX:-$$cxx}" && \
	  nvrtc=$$(scripts/install.sh nvrtc) && python="$(KERNSMITH_VENV)/bin/python" && \
	  { [ -x "$$python" ] || python=; } && \
	  cmake -B $(BUILD) --log-level=WARNING -DKERNSMITH_NVRTC_DIR="$$nvrtc" -DKERNSMITH_PYTHON="$$python"

test-tools:
	@scripts/install.sh test-tools

# Installing the test tools takes minutes on one core, so what needs none of them compiles meanwhile.
head-start:
	@$(MAKE) --no-print-directory configure
	@scripts/install.sh test-tools & tools=$$!; \
	  $(COMPILE) --target kernsmith-command; built=$$?; wait $$tools && exit $$built
