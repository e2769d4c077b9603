# A front for CMake. On Debian and Ubuntu each target first installs the packages that it lacks.
#
#   make                   build into $(BUILD)/bin
#   make install           install under $(PREFIX)
#   make tarball           a tree that runs anywhere with glibc 2.28, into dist/; needs micromamba
#   make wheel             the same as a manylinux wheel
#   make deb               the same as a Debian package
#   make demo              show gpudibs at work on a simulated machine
#   make test              unit and end-to-end tests
#   make test-library      the mutex's model, 10,000 kills, ThreadSanitizer, the installed library and the wheel
#   make test-docs         the manual's examples and links; --help, man pages and completions
#   make test-packages     build those three, then install and run each outside the source
#   make test-aarch64      cross-compile, and run the unit tests under qemu-user with 4K and 64K pages
#   make test-crowd        500 jobs of 8 users at once, with kills and stops; needs root and a quiet machine
#   make test-faults       fail each allocation and system call of a run; FAULTS=all adds scenarios
#   make test-soak         SOAK_MINUTES (20) of kills, stops, driver faults and jumps of the clock
#   make test-jitter       the end-to-end tests with random pauses, which bring out races
#   make test-kernel       end-to-end tests on Linux $(KERNEL), under QEMU; $(KERNEL_TESTS) picks fewer
#   make test-integration  tests with PyTorch and the vendors' tools, which are large downloads
#   make test-hardware     tests and measurements on the first real GPU, which must be idle
#   make hardware-bundle   pack those for a machine with no network and no compiler
#   make bench             measure every cost beside its peers; $(BENCHES) picks fewer
#   make bench-mutex       measure the mutex beside glibc's and flock
#   make fuzz              run libFuzzer for $(FUZZ_SECONDS) s on each parser; $(FUZZ_TARGETS) picks fewer
#   make fuzz-corpus       fold what that found into the inputs that make test replays
#   make lint              check the layout of the code, and analyse it
#   make format            lay the code out
#   make clean             remove $(BUILD)

BUILD ?= build
PREFIX ?= /usr/local
CMAKE_FLAGS ?=
PYTEST_FLAGS ?=
JOBS ?= $(shell nproc)
# The end-to-end tests mostly wait on processes, so this need not follow the number of cores.
TEST_JOBS ?= 6
LIBRARY_JOBS ?= 3
BENCHES ?= startup guarding intruder slowdown status supervision crowd
KERNEL ?= 6.1
KERNEL_TESTS ?= tests/e2e tests/kernel
# Emulated, the tests mostly compute, so this is little more than the cores that CI has.
KERNEL_JOBS ?= 3
FUZZ_SECONDS ?= 600
FUZZ_TARGETS ?=
# Debian's Python packages serve its own interpreter, which need not be the first on PATH.
PYTHON ?= $(if $(wildcard /etc/debian_version),/usr/bin/python3,python3)

BUILD_PACKAGES = gcc libc6-dev cmake libjansson-dev libncurses-dev libevent-dev
UNIT_PACKAGES = libcmocka-dev
E2E_PACKAGES = python3-pytest python3-pytest-xdist gdb strace tmux zsh fish e2fsprogs
LIBRARY_PACKAGES = $(E2E_PACKAGES) python3-pip python3-venv g++ git make pkg-config spin
PACKAGE_PACKAGES = python3-pytest python3-pytest-xdist python3-venv bubblewrap man-db pkg-config
AARCH64_PACKAGES = cmake ninja-build gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user

JITTER_BUILD = build-jitter
FUZZ_BUILD = build-fuzz
AARCH64_BUILD = build-aarch64
INTEGRATION_ENV = build-integration-env
LINT_ENV = build-lint-env
LINT_TOOLS = ruff==0.17.8 mypy==2.5.0 pytest==9.2.0
# Left to itself, the analyser spends half its time on the loops of a few functions.
TIDY_FLAGS = -fno-caret-diagnostics -Xclang -analyzer-config -Xclang max-nodes=60000

SOURCE_DIRS = $(wildcard include src sim python bench examples scripts tests)
C_FILES = $(shell find $(SOURCE_DIRS) -name '*.[ch]')
PYTHON_FILES = $(sort $(shell find $(SOURCE_DIRS) -name '*.py'; grep -rlI '^.!/.*python' scripts))
PYTHON_SOURCE = $(filter-out tests/%,$(PYTHON_FILES))

CONFIGURE = cmake -S . -B $(BUILD) --log-level=WARNING $(CMAKE_FLAGS)
COMPILE = cmake --build $(BUILD) --parallel $(JOBS)
WITH_BUILD = GPUDIBS_BUILD="$(abspath $(BUILD))"
WITH_PATH = PATH="$(abspath $(BUILD))/bin:$$PATH"
IN_GUEST = $(if $1,$(WITH_BUILD) scripts/guest --kernel $(KERNEL) -- \
	$(PYTHON) -m pytest -rfEs $2 $1 $(PYTEST_FLAGS))

MAKEFLAGS += --no-print-directory
# The targets share one build directory, and apt's lock.
.NOTPARALLEL:
.PHONY: all install tarball wheel deb demo test test-unit test-e2e test-library test-docs \
	test-packages test-aarch64 test-crowd test-faults test-soak test-jitter test-kernel \
	test-integration test-hardware hardware-bundle bench bench-mutex fuzzers fuzz fuzz-corpus \
	lint lint-c lint-python lint-env format clean

all:
	@scripts/packages $(BUILD_PACKAGES)
	$(CONFIGURE) -DBUILD_TESTING=OFF
	$(COMPILE)

install: all
	cmake --install $(BUILD) --prefix "$(PREFIX)"

tarball wheel deb:
	PYTHON=$(PYTHON) scripts/dist $@ $(CMAKE_FLAGS)

demo: all
	$(WITH_PATH) scripts/demo

test: test-unit test-e2e

test-unit:
	@scripts/packages $(BUILD_PACKAGES) $(UNIT_PACKAGES)
	$(CONFIGURE) -DBUILD_TESTING=ON
	$(COMPILE)
	ctest --test-dir $(BUILD) --parallel $(JOBS) --output-on-failure --no-tests=error

test-e2e: all
	@scripts/packages $(E2E_PACKAGES)
	$(WITH_BUILD) $(PYTHON) -m pytest -rfEs -n $(TEST_JOBS) tests/e2e $(PYTEST_FLAGS)

test-library: all
	@scripts/packages $(LIBRARY_PACKAGES)
	$(WITH_BUILD) $(PYTHON) -m pytest -rfEs -n $(LIBRARY_JOBS) tests/library $(PYTEST_FLAGS)

test-docs: all
	@scripts/packages $(E2E_PACKAGES) bash-completion hostname iproute2 jq pkg-config procps
	$(WITH_BUILD) $(PYTHON) -m pytest -rfEs -n $(TEST_JOBS) tests/docs $(PYTEST_FLAGS)

test-packages: tarball wheel deb
	@scripts/packages $(PACKAGE_PACKAGES) gcc libc6-dev
	$(PYTHON) -m pytest -rfEs -n $(LIBRARY_JOBS) --dist loadfile tests/packages $(PYTEST_FLAGS)

test-aarch64:
	@scripts/packages $(AARCH64_PACKAGES)
	libraries=$$(scripts/arm64-libraries) && cmake -S . -B $(AARCH64_BUILD) -G Ninja \
		--log-level=WARNING --toolchain cmake/aarch64.cmake -DGPUDIBS_ARM64="$$libraries" \
		-DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_FLAGS_DEBUG=-Og $(CMAKE_FLAGS)
	cmake --build $(AARCH64_BUILD) --parallel $(JOBS) -- --quiet
	for bytes in 4096 65536; do QEMU_PAGESIZE=$$bytes ctest --test-dir $(AARCH64_BUILD) \
		--parallel $(JOBS) --output-on-failure --no-tests=error || exit; done

test-crowd: all
	@scripts/packages $(E2E_PACKAGES)
	$(WITH_BUILD) $(PYTHON) -m pytest -rfEs tests/crowd $(PYTEST_FLAGS)

test-faults: all
	@scripts/packages $(E2E_PACKAGES)
	$(COMPILE) --target fault-injector
	$(WITH_BUILD) $(PYTHON) -m pytest -rfEsP -n $(JOBS) tests/faults $(PYTEST_FLAGS)

test-soak: all
	@scripts/packages $(E2E_PACKAGES)
	$(COMPILE) --target soak-clock
	$(WITH_BUILD) $(PYTHON) -m pytest -rfEsP tests/soak $(PYTEST_FLAGS)

test-jitter:
	@scripts/packages $(BUILD_PACKAGES)
	mkdir -p $(JITTER_BUILD)
	$(CC) -O2 -fPIC -D_GNU_SOURCE -c tests/jitter/jitter.c -o $(JITTER_BUILD)/jitter.o
	wraps=$$(nm $(JITTER_BUILD)/jitter.o | sed -n 's/.* __wrap_/-Wl,--wrap=/p' | xargs) && \
		LDFLAGS="$(abspath $(JITTER_BUILD))/jitter.o $$wraps" $(MAKE) all BUILD=$(JITTER_BUILD)
	PYTEST_PLUGINS=pauses PYTHONPATH=tests/jitter $(MAKE) test-e2e BUILD=$(JITTER_BUILD)

# Collecting the tests here leaves their byte code, which the guest would be slow to make.
# Those of tests/kernel run the machine out of memory, so they get one to themselves.
test-kernel: all
	@scripts/packages $(E2E_PACKAGES)
	@scripts/unpack podman crun uidmap >/dev/null
	@PYTHONDONTWRITEBYTECODE= $(PYTHON) -m pytest --collect-only $(KERNEL_TESTS) >/dev/null || true
	$(call IN_GUEST,$(filter tests/kernel%,$(KERNEL_TESTS)))
	$(call IN_GUEST,$(filter-out tests/kernel%,$(KERNEL_TESTS)),-n $(KERNEL_JOBS))

test-integration: all
	@scripts/packages hostname iproute2
	scripts/integration-env $(INTEGRATION_ENV)
	$(WITH_BUILD) $(INTEGRATION_ENV)/bin/python -m pytest -rfEs tests/integration $(PYTEST_FLAGS)

hardware-bundle: all
	@scripts/packages python3-pip
	PYTHON=$(PYTHON) scripts/hardware-bundle $(BUILD)

# With the first python3 on PATH, which is the one that may have PyTorch.
test-hardware: hardware-bundle
	$(BUILD)/gpudibs-hardware/run --results $(BUILD)/hardware-results $(PYTEST_FLAGS)

bench-mutex: all
	$(COMPILE) --target bench-mutex
	GPUDIBS_DIR=$(BUILD)/bench/state $(BUILD)/bench/bench-mutex

# With the environment that has the peers.
bench: all bench-mutex
	@scripts/packages tini
	scripts/integration-env $(INTEGRATION_ENV)
	$(COMPILE) --target bench-stamp
	for each in $(BENCHES); do \
		PATH="$(abspath $(BUILD))/bin:$$PATH:$(abspath $(BUILD))/bench:$(abspath $(INTEGRATION_ENV))/bin" \
			$(INTEGRATION_ENV)/bin/python bench/$$each.py || exit; \
	done

fuzzers:
	@scripts/packages $(BUILD_PACKAGES) $(UNIT_PACKAGES) clang libclang-rt-dev llvm python3
	cmake -S . -B $(FUZZ_BUILD) --log-level=WARNING -DCMAKE_C_COMPILER=clang -DGPUDIBS_FUZZ=ON
	cmake --build $(FUZZ_BUILD) --parallel $(JOBS) --target fuzzers

fuzz: fuzzers
	$(PYTHON) scripts/fuzz --jobs $(JOBS) --seconds $(FUZZ_SECONDS) $(FUZZ_BUILD) $(FUZZ_TARGETS)

fuzz-corpus: fuzzers
	$(PYTHON) scripts/fuzz --jobs $(JOBS) --fold $(FUZZ_BUILD) $(FUZZ_TARGETS)

lint: lint-python lint-c

# One file to a process: given several, clang-tidy 14 takes every va_list for uninitialized.
lint-c:
	@scripts/packages $(BUILD_PACKAGES) $(UNIT_PACKAGES) clang-format clang-tidy
	$(CONFIGURE) -DBUILD_TESTING=ON
	@echo clang-format; clang-format --dry-run -Werror $(C_FILES)
	@echo clang-tidy; echo $(filter %.c,$(C_FILES)) | \
		xargs -n 1 -P $(JOBS) clang-tidy -p $(BUILD) --quiet $(addprefix --extra-arg=,$(TIDY_FLAGS))

lint-python: lint-env
	@echo ruff; $(LINT_ENV)/bin/ruff check $(PYTHON_FILES)
	@$(LINT_ENV)/bin/ruff format --check $(PYTHON_FILES)
	@echo mypy; $(LINT_ENV)/bin/mypy --strict --scripts-are-modules $(PYTHON_SOURCE)

lint-env:
	@scripts/packages python3-venv
	@test -x $(LINT_ENV)/bin/pip || $(PYTHON) -m venv $(LINT_ENV)
	$(LINT_ENV)/bin/pip install --quiet --disable-pip-version-check $(LINT_TOOLS)

format: lint-env
	@scripts/packages clang-format
	@echo clang-format; clang-format -i $(C_FILES)
	$(LINT_ENV)/bin/ruff check --quiet --select I --fix $(PYTHON_FILES)
	$(LINT_ENV)/bin/ruff format $(PYTHON_FILES)

clean:
	test ! -f $(BUILD)/CMakeCache.txt || rm -r $(BUILD)
