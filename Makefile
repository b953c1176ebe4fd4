# The commands that people type. CMake does the building.
#
#   make                  build/softpod and build/libsoftpod.so
#   make mpi              the same, with Open MPI for pods of several hosts; see docs/scaling.md
#   make demo             train a CNN on Fashion-MNIST, on 8 TPU cores
#   make wheel            a self-contained wheel, in dist/; see docs/install.md
#   make deb              a Debian package, in dist/
#   make install          install under PREFIX, by default /usr/local
#   make test             all the tests
#   make test-drop-in     only those of the drop-in; TENSORFLOW=2.21.0 tries another version
#   make test-tools       only those that give convert, check and inspect to other programs
#   make test-pjrt        every conformance case on XLA's CPU plugin; `make test` runs a sample
#   make test-packages    install each kind of package, and train with it
#   make lint             formatting, static analysis, include direction and exports
#   make sanitize         the tests under ASan with UBSan (make asan), then under TSan (make tsan)
#   make starve           fail each allocation, thread and call on a file; `make test` runs a sample
#   make fuzz             fuzz each parser for a minute; FUZZERS=mlir SECONDS=600; see docs/testing.md
#   make coverage         which lines of src/ the tests run; see docs/testing.md
#   make emulated-avx512  the tests, with the AVX-512 kernels emulated on AVX2
#   make test-aarch64     cross-compile, and run the C, conformance and command tests under qemu
#   make differential     compare softpod with TensorFlow on random programs
#   make bench            time softpod beside its peers; bench/targets.mk lists the other benchmarks
#   make ops-page         regenerate docs/ops.md
#   make share            regenerate the man page and the shells' completion, from --help
#   make record           add what is new in the interfaces to their record; see docs/compatibility.md
#   make clean            remove build/ and dist/
#
# Each installs the Debian packages that it lacks; INSTALL_PACKAGES=: turns that off.
# CC=clang chooses another compiler.

JOBS ?= $(shell nproc)
PYTHON ?= python3
CMAKE_FLAGS ?=
INSTALL_PACKAGES ?= scripts/install-packages
PREFIX ?= /usr/local
TENSORFLOW ?=
FUZZERS ?= $(patsubst tests/fuzz/%_fuzzer.c,%,$(wildcard tests/fuzz/*_fuzzer.c))
SECONDS ?= 60
RUNS ?=

VENV := build/venv
SANITIZERS_asan := address,undefined
SANITIZERS_tsan := thread
PIP_INSTALL := -m pip install --quiet --disable-pip-version-check
PRODUCTS := softpod softpod_serve softpod_shared softpod_tensorflow
CPU_PLUGIN := $(CURDIR)/build/pjrt/xla_plugins/xla_cpu_pjrt/xla_cpu_pjrt.so

C_FILES = $(shell find include src cli server plugin examples tests $(wildcard bench) -name '*.[ch]')
PYTHON_SOURCES = $(shell find python examples scripts tests/differential $(wildcard bench) -name '*.py')

MAKEFLAGS += --no-print-directory
.PHONY: all mpi demo test lint sanitize asan tsan differential ops-page share record clean
.PHONY: with-tests emulated-avx512 wheel deb install test-drop-in test-tools test-packages
.PHONY: test-pjrt coverage starve fuzz test-aarch64
.NOTPARALLEL:

# $(call build,FOLDER,CMAKE_OPTIONS,TARGETS). A folder keeps the generator that it was made with,
# and its compiler unless CC is given. A change of compiler makes CMake forget all other options.
define build
	@$(if $(findstring command,$(origin CC)),cmake -S . -B $1 -DCMAKE_C_COMPILER='$(CC)' >/dev/null)
	@cmake -S . -B $1 $2 $(CMAKE_FLAGS) >/dev/null
	@MAKEFLAGS=--no-print-directory cmake --build $1 --parallel $(JOBS) $(if $3,--target $3)
endef

define run_tests
	cd $1 && ctest --parallel $(JOBS) --output-on-failure --no-tests=error
	$(VENV)/bin/python -m pytest --quiet --numprocesses=$(JOBS) --build=$1 $2
endef

# $(call run_drop_in_tests,ENVIRONMENT)
define run_drop_in_tests
	$1/bin/python $(TENSORFLOW_TESTS) tests/dropin
	TF_USE_LEGACY_KERAS=1 $1/bin/python $(TENSORFLOW_TESTS) $(KERAS_TESTS)
endef

define run_tool_tests
	@$(INSTALL_PACKAGES) browser
	$(VENV)/bin/python $(TENSORFLOW_TESTS) tests/tools tests/pjrt/test_abi.py
endef

TENSORFLOW_TESTS = -m pytest --quiet --numprocesses=$(JOBS) --maxprocesses=4 --dist=loadfile
KERAS_TESTS = $(wildcard tests/dropin/test_keras*.py) tests/dropin/test_examples.py
WITH_TENSORFLOW := $(addprefix $(VENV)/,test.installed oracle.installed tf-keras.installed)
WITH_OTHER_TOOLS := $(WITH_TENSORFLOW) $(VENV)/onnx.installed $(VENV)/browser.installed
WITH_SERVING_CLIENT := $(addprefix $(VENV)/,test.installed oracle.installed serving-api.installed)

# Python is not built with ASan, so the runtime must come first; and Python never frees everything.
PRELOAD_ASAN = ASAN_OPTIONS=detect_leaks=0 \
  LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) libstdc++.so.6"

# Without a plugin, the tests that need one skip. It is not instrumented, so TSan goes without.
WITH_PLUGIN := test test-drop-in test-pjrt asan coverage
$(WITH_PLUGIN): export SOFTPOD_TEST_PLUGIN ?= $(if $(filter x86_64,$(shell uname -m)),$(CPU_PLUGIN))
$(WITH_PLUGIN): build/pjrt.installed

all:
	@$(INSTALL_PACKAGES) build
	$(call build,build,,$(PRODUCTS))

mpi:
	@$(INSTALL_PACKAGES) build mpi
	$(call build,build,,$(PRODUCTS))

demo:
	@$(INSTALL_PACKAGES) build demo
	$(call build,build,,softpod)
	build/softpod run examples/fashion_mnist/graph.pb --cores 8 --init init --fetch loss --steps 1500 --final accuracy

ops-page: all
	$(PYTHON) scripts/op_coverage.py build/softpod

share: all
	$(PYTHON) scripts/write_share.py build/softpod

record: all $(VENV)/test.installed
	PYTHONPATH=python:scripts:tests/serve $(VENV)/bin/python tests/compatibility/record.py build

with-tests: $(VENV)/test.installed
	$(call build,build,-DSOFTPOD_TESTS=ON)

test: with-tests $(WITH_OTHER_TOOLS) $(WITH_SERVING_CLIENT)
	@$(INSTALL_PACKAGES) demo
	$(call run_tests,build)
	$(call run_drop_in_tests,$(VENV))
	$(run_tool_tests)

test-tools: all $(WITH_OTHER_TOOLS)
	$(run_tool_tests)

starve: with-tests
	$(VENV)/bin/python -m pytest --quiet -rP --numprocesses=$(JOBS) --exhaustive tests/starve

test-pjrt: all
	$(VENV)/bin/python -m pytest --quiet --numprocesses=$(JOBS) --all-cases \
	  tests/conformance/test_pjrt.py

build/pjrt.installed: scripts/requirements-pjrt.txt | $(VENV)/test.installed
	$(VENV)/bin/python $(PIP_INSTALL) --no-deps --upgrade --target build/pjrt --requirement $<
	@touch $@

test-drop-in: all $(if $(TENSORFLOW),build/tensorflow/$(TENSORFLOW).installed,$(WITH_TENSORFLOW))
	@$(INSTALL_PACKAGES) demo
	$(call run_drop_in_tests,$(if $(TENSORFLOW),build/tensorflow/$(TENSORFLOW),$(VENV)))

build/tensorflow/%.installed: scripts/requirements-test.txt
	@$(INSTALL_PACKAGES) oracle
	$(PYTHON) -m venv build/tensorflow/$*
	build/tensorflow/$*/bin/python $(PIP_INSTALL) tensorflow-cpu==$* $$(grep ^pytest $<)
	build/tensorflow/$*/bin/python $(PIP_INSTALL) --no-deps 'tf-keras==$(basename $*).*'
	@touch $@

test-packages: all $(WITH_TENSORFLOW) $(VENV)/wheel.installed
	@$(INSTALL_PACKAGES) deb demo
	$(VENV)/bin/python -m pytest --quiet tests/packages

wheel: $(VENV)/wheel.installed
	rm -rf build/wheel/unbundled
	SKBUILD_BUILD_DIR=build/wheel $(VENV)/bin/python -m pip wheel --disable-pip-version-check \
	  --no-deps --wheel-dir build/wheel/unbundled .
	$(VENV)/bin/python scripts/bundle_wheel.py build/wheel/unbundled/*.whl dist

deb: all
	@$(INSTALL_PACKAGES) deb
	cd build && cpack -D CPACK_OUTPUT_FILE_PREFIX='$(CURDIR)/dist'

install: all
	cmake --install build --prefix '$(PREFIX)'

differential: all $(VENV)/oracle.installed
	$(VENV)/bin/python tests/differential/run.py --softpod build/softpod

lint: with-tests $(VENV)/lint.installed
	@clang-format --dry-run --Werror $(C_FILES)
	$(VENV)/bin/ruff check --quiet
	$(VENV)/bin/ruff format --check --quiet
	$(VENV)/bin/mypy $(PYTHON_SOURCES)
	$(VENV)/bin/python scripts/check_includes.py
	scripts/check-exports build/libsoftpod.so include/softpod/*.h
	$(VENV)/bin/python scripts/tidy.py build

sanitize: asan tsan

asan: $(WITH_TENSORFLOW)
asan tsan: $(WITH_SERVING_CLIENT)
	$(call build,build/$@,-DSOFTPOD_TESTS=ON -DSOFTPOD_SANITIZE=$(SANITIZERS_$@))
	$(call run_tests,build/$@,--ignore=tests/python)
	$(if $(filter asan,$@),$(PRELOAD_ASAN) $(VENV)/bin/python -m pytest --quiet --build=build/$@ \
	  tests/python tests/dropin/test_launch_op.py)

fuzz:
	@$(INSTALL_PACKAGES) build test fuzz
	$(call build,build/$@,-DCMAKE_C_COMPILER=clang -DSOFTPOD_TESTS=ON -DSOFTPOD_FUZZ=ON \
	  -DSOFTPOD_SANITIZE=$(SANITIZERS_asan),$(addprefix fuzz_,$(FUZZERS)))
	@$(PYTHON) scripts/fuzz.py $(if $(RUNS),--runs $(RUNS),--seconds $(SECONDS)) $(FUZZERS)

coverage: $(WITH_SERVING_CLIENT) $(VENV)/coverage.installed
	$(call build,build/$@,-DSOFTPOD_TESTS=ON -DSOFTPOD_COVERAGE=ON)
	find build/$@ -name '*.gcda' -delete
	$(call run_tests,build/$@,--ignore=tests/starve)
	$(VENV)/bin/gcovr -j $(JOBS) build/$@

emulated-avx512: $(WITH_SERVING_CLIENT)
	$(call build,build/$@,-DSOFTPOD_TESTS=ON -DSOFTPOD_EMULATE_AVX512=ON)
	$(call run_tests,build/$@)

test-aarch64: override CC =
test-aarch64: $(VENV)/test.installed build/aarch64/sysroot.installed
	@$(INSTALL_PACKAGES) aarch64 demo
	$(call build,build/aarch64,-DSOFTPOD_TESTS=ON -DCMAKE_TOOLCHAIN_FILE=cmake/aarch64.cmake)
	cd build/aarch64 && ctest --parallel $(JOBS) --output-on-failure --no-tests=error
	$(VENV)/bin/python -m pytest --quiet --numprocesses=$(JOBS) --build=build/aarch64/emulated \
	  tests/conformance/test_cases.py tests/cli

build/aarch64/sysroot.installed: scripts/aarch64-sysroot scripts/install-packages
	scripts/aarch64-sysroot $(basename $@)
	@touch $@

$(addprefix $(VENV)/,tf-keras.installed serving-api.installed onnx.installed): private PIP_INSTALL += --no-deps
$(VENV)/%.installed: scripts/requirements-%.txt scripts/install-packages
	@$(INSTALL_PACKAGES) build test $*
	test -x $(VENV)/bin/pip || $(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python $(PIP_INSTALL) --requirement $<
	@touch $@

clean:
	rm -rf build dist

-include bench/targets.mk
