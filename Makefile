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
#   make gpu-check-folder pack scripts/gpu-check for a machine with a GPU; see docs/gpus.md
#   make test-packages    install each kind of package, and train with it
#   make lint             formatting, static analysis, include direction and exports
#   make sanitize         the tests under ASan with UBSan (make asan), then under TSan (make tsan)
#   make fuzz             fuzz each parser for a minute; FUZZERS=mlir SECONDS=600; see docs/testing.md
#   make emulated-avx512  the tests, with the AVX-512 kernels emulated on AVX2
#   make test-aarch64     cross-compile, and run the C, conformance and command tests under qemu
#   make differential     compare softpod with TensorFlow on random programs
#   make bench            time softpod beside TensorFlow, JAX and ONNX Runtime; see bench/README.md
#   make bench-pjrt       time training steps on XLA's CPU plugin, beside JAX
#   make bench-kernels    time its kernels beside oneDNN
#   make bench-models     time the training of Keras models beside TensorFlow
#   make bench-drop-in    time Model.fit on softpod's TPU, beside TensorFlow; see docs/drop-in.md
#   make bench-serve      time softpod serve, beside softpod bench and a bare echo; see docs/serving.md
#   make soak-serve       a minute of load and version swaps on softpod serve; SANITIZER=tsan or asan
#   make bench-scaling    time compiling as graphs grow
#   make bench-memory     measure each of 4 ranks' memory under 2 GiB of sharded weights
#   make bench-hosts      time training on two hosts, beside TensorFlow; see docs/scaling.md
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
SANITIZER ?=
CASES ?=
FUZZERS ?= $(patsubst tests/fuzz/%_fuzzer.c,%,$(wildcard tests/fuzz/*_fuzzer.c))
SECONDS ?= 60
RUNS ?=

VENV := build/venv
SANITIZERS_asan := address,undefined
SANITIZERS_tsan := thread
PIP_INSTALL := -m pip install --quiet --disable-pip-version-check
PRODUCTS := softpod softpod_serve softpod_shared softpod_tensorflow
CPU_PLUGIN := $(CURDIR)/build/pjrt/xla_plugins/xla_cpu_pjrt/xla_cpu_pjrt.so

# For the benchmarks. A Python that is named is used as it is; an empty JAX or ORT is left out.
TF_PYTHON ?= build/peers/tf/bin/python
JAX_PYTHON ?= build/peers/jax/bin/python
ORT_PYTHON ?= $(if $(AVX2),,build/peers/ort/bin/python)
WORKLOADS ?=
TRAINING := train-mlp train-cnn train-transformer train-mlp-8 spmd-mlp
AVX2 ?=
THREADS ?= 1
ENGINE ?=
BENCH_FLAGS ?=
RESULTS ?= build/bench$(if $(AVX2),-avx2).json
CHART ?= $(RESULTS:.json=.svg)

# The marks of the virtual environments that these Pythons need.
environments = $(patsubst %/bin/python,%.installed,$(filter build/peers/%,$1))
C_FILES = $(shell find include src cli server plugin examples tests $(wildcard bench) -name '*.[ch]')
PYTHON_SOURCES = $(shell find python examples scripts tests/differential $(wildcard bench) -name '*.py')

MAKEFLAGS += --no-print-directory
.PHONY: all mpi demo test lint sanitize asan tsan differential ops-page share record clean with-tests
.PHONY: bench-drop-in bench-serve soak-serve
.PHONY: emulated-avx512 bench bench-kernels bench-models bench-scaling bench-hosts bench-memory
.PHONY: wheel deb install test-drop-in test-tools test-packages test-pjrt
.PHONY: fuzz test-aarch64 bench-pjrt gpu-check-folder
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
WITH_PLUGIN := test test-drop-in test-pjrt asan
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

test-pjrt: all
	$(VENV)/bin/python -m pytest --quiet --numprocesses=$(JOBS) --all-cases \
	  tests/conformance/test_pjrt.py

build/pjrt.installed: scripts/requirements-pjrt.txt | $(VENV)/test.installed
	$(VENV)/bin/python $(PIP_INSTALL) --no-deps --upgrade --target build/pjrt --requirement $<
	@touch $@

gpu-check-folder: all $(call environments,$(TF_PYTHON))
	$(call build,build,,run_many)
	@PYTHONPATH=tests/conformance $(TF_PYTHON) bench/gpu/pack.py $(CASES)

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

bench: all $(call environments,$(TF_PYTHON) $(JAX_PYTHON) $(ORT_PYTHON))
	$(TF_PYTHON) bench/compare/measure.py --softpod build/softpod --tf '$(TF_PYTHON)' \
	  --jax '$(JAX_PYTHON)' --ort '$(ORT_PYTHON)' --cache build/bench-cache --json $(RESULTS) \
	  $(if $(AVX2),--avx2) $(if $(ENGINE),--with='--engine $(ENGINE)') $(BENCH_FLAGS) $(WORKLOADS)
	@$(TF_PYTHON) bench/compare/report.py $(RESULTS) --chart $(CHART)

bench-pjrt: build/pjrt.installed
	@$(MAKE) bench ENGINE='pjrt:$(CPU_PLUGIN),cache=$(CURDIR)/build/bench-cache/pjrt' \
	  ORT_PYTHON= RESULTS=build/bench-pjrt.json \
	  BENCH_FLAGS='--peers jax $(BENCH_FLAGS)' WORKLOADS='$(or $(WORKLOADS),$(TRAINING))'

bench-kernels:
	@$(INSTALL_PACKAGES) build test onednn
	$(call build,build,-DSOFTPOD_TESTS=ON,bench_kernels)
	$(if $(AVX2),SOFTPOD_MAX_ISA=avx2 ONEDNN_MAX_CPU_ISA=AVX2) build/tests/bench_kernels $(THREADS)

bench-models: all $(call environments,$(TF_PYTHON))
	$(TF_PYTHON) bench/models/side_by_side.py --cache $(CURDIR)/build/bench-cache/models \
	  $(WORKLOADS) $(BENCH_FLAGS)

bench-drop-in: all $(call environments,$(TF_PYTHON))
	@$(INSTALL_PACKAGES) demo
	$(TF_PYTHON) bench/drop_in.py $(BENCH_FLAGS)

bench-serve: all $(WITH_SERVING_CLIENT)
	@$(INSTALL_PACKAGES) load
	$(call build,build,,bench_echo)
	@PYTHONPATH=tests/serve:bench/compare $(VENV)/bin/python bench/serve/speed.py $(WORKLOADS) \
	  $(BENCH_FLAGS)

soak-serve: $(WITH_SERVING_CLIENT)
	$(call build,build/$(SANITIZER),-DSOFTPOD_SANITIZE=$(SANITIZERS_$(SANITIZER)),softpod softpod_serve)
	@PYTHONPATH=tests/serve $(VENV)/bin/python bench/serve/soak.py --build build/$(SANITIZER) \
	  $(BENCH_FLAGS)

bench-scaling: all
	$(PYTHON) bench/scaling.py $(WORKLOADS) $(BENCH_FLAGS)

bench-memory: all
	$(PYTHON) bench/sharded_memory.py $(BENCH_FLAGS)
bench-hosts: all $(call environments,$(TF_PYTHON))
	@$(INSTALL_PACKAGES) demo
	@PYTHONPATH=$(CURDIR)/bench/compare $(TF_PYTHON) bench/hosts/two_hosts.py --softpod build/softpod \
	  --cache build/bench-cache/hosts $(BENCH_FLAGS)

build/peers/%.installed: bench/compare/requirements-%.txt
	@$(INSTALL_PACKAGES) oracle
	$(PYTHON) -m venv build/peers/$*
	build/peers/$*/bin/python $(PIP_INSTALL) --requirement $<
	@touch $@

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
