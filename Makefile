# Short names for the everyday jobs, which docs/development.md describes. CMake does the building.

JOBS ?= $(shell nproc)
DEMO_MODEL ?= HuggingFaceTB/SmolLM2-135M-Instruct
DEMO_QUESTION ?= What is the capital of France, and what is it known for?
FUZZ_SECONDS ?= 600
CUDA_PYTHON ?= python3

# Each section of the benchmark, and the Python environment that holds its peers.
BENCH_SECTIONS += quality decoders generation
BENCH_ENV_quality = bench-models
BENCH_ENV_decoders = bench-models
BENCH_ENV_generation = bench-models
BENCH_SECTIONS += families quantized
BENCH_ENV_quantized = models
BENCH_ENV_families = models
BENCH_SECTIONS += encoders translation accuracy
BENCH_ENV_accuracy = test
BENCH_ENV_encoders = bench-models
BENCH_ENV_translation = bench-models
BENCH_SECTIONS += embedders
BENCH_ENV_embedders = bench-models
BENCH_SECTIONS += scheduling
BENCH_ENV_scheduling = test
BENCH_SECTIONS += ranks
BENCH_ENV_ranks = test
BENCH_SECTIONS += prepare
BENCH_ENV_prepare = tokenizers
BENCH_SECTIONS += tokenizers
BENCH_ENV_tokenizers = bench-tokenizers
BENCH_SECTIONS += export
BENCH_ENV_export = models
BENCH_SECTIONS += constraints
BENCH_ENV_constraints = bench-constraints
BENCH_SECTIONS += binding
BENCH_SECTIONS += server
BENCH_ENV_server = bench-models

PYTEST = "$$(scripts/python-env test)" -m pytest --quiet --numprocesses $(JOBS)
# The environment in which the programs of a build folder run on its simulated GPU.
SIMULATOR = LD_LIBRARY_PATH='$(CURDIR)/$(1)/cuda-sim' LOQUO_COMMAND="'$(CURDIR)/$(1)/loquo'"
REFERENCES = $(notdir $(patsubst %/,%,$(sort $(dir $(wildcard tests/parity/*/test_*.py)))))

.PHONY: all driver demo deb wheel wheel-env fuzz coverage bench lint format clean
.PHONY: test test-sanitize test-threads test-cross test-install parity parity-exhaustive
.PHONY: cuda-tests cuda-sim test-cuda test-cuda-sim test-cuda-waits bench-cuda

all: configure-release
	cmake --build --preset release -j $(JOBS) --target product

driver: all
	cmake --build --preset release -j $(JOBS) --target structure_driver

demo: all
	build/loquo generate $(DEMO_MODEL) --chat --max-new-tokens 120 "$(DEMO_QUESTION)"

deb: all
	@scripts/system-packages deb
	cpack --config build/CPackConfig.cmake -B build/dist

wheel: all
	@command -v python3-config >/dev/null || scripts/system-packages python-headers
	rm -f build/dist/*.whl
	CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) "$$(scripts/python-env test)" -m pip wheel --quiet --no-deps \
	    --config-settings build-dir=build/wheel \
	    --config-settings "cmake.define.LOQUO_CUDA_FROM=$(CURDIR)/build" --wheel-dir build/dist .

test: build-release
	@scripts/system-packages terminal
	ctest --preset release -j $(JOBS)
	$(PYTEST)

test-sanitize: build-sanitize
	ctest --preset sanitize -j $(JOBS)
	LOQUO_COMMAND="'$(CURDIR)/build/sanitize/loquo'" $(PYTEST) $(SANITIZE_OPTIONS) \
	    -m 'not exhaustive and not native'

test-threads: configure-threads
	cmake --build --preset threads -j $(JOBS)
	ctest --preset threads

test-cross: all build-cross
	ctest --preset cross -j $(JOBS)
	LOQUO_COMMAND="'$(CURDIR)/build/cross/emulate' '$(CURDIR)/build/cross/loquo'" \
	    $(PYTEST) -m 'cross and not exhaustive'

cuda-tests: all
	@grep -q '^LOQUO_CUDA:BOOL=ON' build/CMakeCache.txt || \
	    { echo 'This build has no CUDA kernels: it needs nvcc 12 or later.' >&2; exit 1; }
	cmake --build --preset release -j $(JOBS) --target cuda-tests

cuda-sim: cuda-tests
	cmake --build --preset release -j $(JOBS) --target cuda-sim

test-cuda: cuda-tests
	$(PYTEST) tests/cuda

# Hopper in ascending order, a card with 99 KB in descending order, and Hopper shuffled.
test-cuda-sim: cuda-sim build-sanitize
	cmake --build --preset sanitize -j $(JOBS) --target cuda-sim cuda-tests
	$(call SIMULATOR,build) $(PYTEST) tests/cuda $(SANITIZE_OPTIONS)
	$(call SIMULATOR,build) LOQUO_SIM_CAPABILITY=8.6 LOQUO_SIM_SEED=1 $(PYTEST) tests/cuda \
	    $(SANITIZE_OPTIONS) -k 'test_program or every_op or no_trick'
	$(call SIMULATOR,build/sanitize) LOQUO_SIM_SEED=2 $(PYTEST) tests/cuda $(SANITIZE_OPTIONS) \
	    -m 'not exhaustive and not native'

test-cuda-waits: cuda-sim
	$(call SIMULATOR,build) PYTHONPATH=tests "$$(scripts/python-env test)" \
	    tests/cuda/take_out_waits.py --jobs $(JOBS) $(KERNEL_FILES)

wheel-env: wheel
	python3 -m venv --clear build/wheel-env
	build/wheel-env/bin/pip install --quiet --no-compile build/dist/*.whl -r tests/requirements/test.txt

test-install: deb wheel-env
	@scripts/system-packages install
	build/wheel-env/bin/python -m pytest --quiet $(SELECTION) tests/install

# Optimising would take longer than a brief run does.
fuzz: CONFIGURE_OPTIONS = -DCMAKE_BUILD_TYPE=$(if $(filter 0,$(FUZZ_SECONDS)),Debug,Release)
fuzz:
	@scripts/system-packages fuzz python
	$(MAKE) --no-print-directory CONFIGURE_OPTIONS=$(CONFIGURE_OPTIONS) build-fuzz
	python3 tests/fuzz/run.py --jobs $(JOBS) --seconds $(FUZZ_SECONDS) $(FUZZ_TARGETS)

coverage: build-coverage
	find build/coverage -name '*.gcda' -delete
	ctest --preset coverage -j $(JOBS)
	LOQUO_COMMAND="'$(CURDIR)/build/coverage/loquo'" $(PYTEST) -m 'not exhaustive and not native' \
	    --ignore tests/e2e/test_faults.py
	"$$(scripts/python-env coverage)" -m gcovr -j $(JOBS) --filter src/ --fail-under-line 90 \
	    --gcov-ignore-parse-errors all build/coverage/CMakeFiles/loquo_objects.dir

parity: $(REFERENCES:%=parity-%)

parity-exhaustive: SELECTION = -m ''
parity-exhaustive: parity test-install
	$(PYTEST) -m ''

# Its scripts run the wheel beside PyTorch.
parity-models: wheel-env

parity-%: driver
	"$$(scripts/python-env $*)" -m pytest --quiet $(SELECTION) tests/parity/$*

bench:
	$(MAKE) --jobs 1 $(BENCH_SECTIONS:%=bench-%)
	python3 -m bench.chart

bench-%: driver
	@scripts/system-packages bench
	"$$(scripts/python-env $(BENCH_ENV_$*))" -m bench.$* $(BENCH_OPTIONS)

bench-binding: all wheel-env
	build/wheel-env/bin/python -m bench.binding $(BENCH_OPTIONS)

# Its peers need a PyTorch that suits the card and its driver, so it installs none.
bench-cuda: all
	$(CUDA_PYTHON) -m bench.cuda $(BENCH_OPTIONS)

lint: configure-release
	scripts/lint

format:
	scripts/lint --fix

clean:
	rm -rf build

# These embed the kernels that the release build compiled.
build-sanitize build-coverage: all

build-%: configure-%
	cmake --build --preset $* -j $(JOBS)

configure-%:
	@scripts/system-packages build
	cmake --preset $* $(CONFIGURE_OPTIONS) --log-level=WARNING >/dev/null
