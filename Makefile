# Short names for the everyday jobs, which docs/development.md describes. CMake does the building.

JOBS ?= $(shell nproc)
DEMO_MODEL ?= HuggingFaceTB/SmolLM2-135M-Instruct
DEMO_QUESTION ?= What is the capital of France, and what is it known for?
FUZZ_SECONDS ?= 600

PYTEST = "$$(scripts/python-env test)" -m pytest --quiet --numprocesses $(JOBS)
REFERENCES = $(notdir $(patsubst %/,%,$(sort $(dir $(wildcard tests/parity/*/test_*.py)))))

.PHONY: all demo test test-sanitize test-cross fuzz parity parity-exhaustive lint format clean

all: configure-release
	cmake --build --preset release -j $(JOBS) --target loquo_command loquo

demo: all
	build/loquo generate $(DEMO_MODEL) --chat --max-new-tokens 120 "$(DEMO_QUESTION)"

test: build-release
	ctest --preset release -j $(JOBS)
	$(PYTEST)

test-sanitize: build-sanitize
	ctest --preset sanitize -j $(JOBS)
	LOQUO_COMMAND="'$(CURDIR)/build/sanitize/loquo'" $(PYTEST) -m 'not exhaustive and not native'

test-cross: all build-cross
	ctest --preset cross -j $(JOBS)
	LOQUO_COMMAND="'$(CURDIR)/build/cross/emulate' '$(CURDIR)/build/cross/loquo'" \
	    $(PYTEST) -m 'cross and not exhaustive'

fuzz:
	@scripts/system-packages fuzz python
	$(MAKE) build-fuzz
	python3 tests/fuzz/run.py --jobs $(JOBS) --seconds $(FUZZ_SECONDS) $(FUZZ_TARGETS)

parity: $(REFERENCES:%=parity-%)

parity-exhaustive: PARITY_OPTIONS = -m ''
parity-exhaustive: parity
	$(PYTEST) -m ''

parity-%: all
	"$$(scripts/python-env $*)" -m pytest --quiet $(PARITY_OPTIONS) tests/parity/$*

lint: configure-release
	scripts/lint

format:
	scripts/lint --fix

clean:
	rm -rf build

build-%: configure-%
	cmake --build --preset $* -j $(JOBS)

configure-%:
	@scripts/system-packages build
	cmake --preset $* --log-level=WARNING >/dev/null
