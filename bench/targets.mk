# The benchmarks. The Makefile includes this file, so run them from the top folder.
#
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
#   make gpu-check-folder pack scripts/gpu-check for a machine with a GPU; see docs/gpus.md

# A Python that is named is used as it is; an empty JAX or ORT is left out.
TF_PYTHON ?= build/peers/tf/bin/python
JAX_PYTHON ?= build/peers/jax/bin/python
ORT_PYTHON ?= $(if $(AVX2),,build/peers/ort/bin/python)
WORKLOADS ?=
TRAINING := train-mlp train-cnn train-transformer train-mlp-8 spmd-mlp
AVX2 ?=
THREADS ?= 1
ENGINE ?=
BENCH_FLAGS ?=
SANITIZER ?=
CASES ?=
RESULTS ?= build/bench$(if $(AVX2),-avx2).json
CHART ?= $(RESULTS:.json=.svg)

# The marks of the virtual environments that these Pythons need.
environments = $(patsubst %/bin/python,%.installed,$(filter build/peers/%,$1))

.PHONY: bench bench-pjrt bench-kernels bench-models bench-drop-in bench-serve soak-serve
.PHONY: bench-scaling bench-memory bench-hosts gpu-check-folder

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

gpu-check-folder: all $(call environments,$(TF_PYTHON))
	$(call build,build,,run_many)
	@PYTHONPATH=tests/conformance $(TF_PYTHON) bench/gpu/pack.py $(CASES)

build/peers/%.installed: bench/compare/requirements-%.txt
	@$(INSTALL_PACKAGES) oracle
	$(PYTHON) -m venv build/peers/$*
	build/peers/$*/bin/python $(PIP_INSTALL) --requirement $<
	@touch $@
