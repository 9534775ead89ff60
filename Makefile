PYTHON ?= python3
BACKEND ?= torch
# The tests and benchmarks use one known release. The package itself takes a range.
TORCH := torch==2.16.0
# The peers import lab themselves, which fails on a later torch.
PEER_TORCH := torch==2.15.0
# TensorFlow fails to import with a later NumPy.
PEER_TENSORFLOW_NEEDS := "tensorflow-probability[tf]" "numpy<2.6"
COMMA := ,
PEER := --peer .venv-peer/bin/python
DEEPSENSOR := deepsensor==0.4.4
# What DeepSensor needs for both of its backends, and for its tests.
DEEPSENSOR_NEEDS := $(PEER_TORCH) $(DEEPSENSOR) $(PEER_TENSORFLOW_NEEDS) netCDF4 parameterized pytest

.PHONY: test lint format docs installs oldest demo benchmark convergence scale survey
.PHONY: agreement deepsensor deepsensor-peer era5 real-data inference

test: lint
	.venv/bin/pytest -q -n auto --maxprocesses 4

lint: .venv/ready
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports --no-cache

format: .venv/ready
	.venv/bin/ruff check --fix-only .
	.venv/bin/ruff format .

docs: .venv/ready
	.venv/bin/sphinx-build --fail-on-warning --fresh-env --quiet docs build/docs

installs: .venv/ready
	.venv/bin/python tests/installs.py $(TORCH)

oldest: .venv-oldest/ready
	.venv-oldest/bin/pytest -q -n auto --maxprocesses 4

demo: .venv-$(BACKEND)/ready
	.venv-$(BACKEND)/bin/python examples/co2.py --backend $(BACKEND)

# With PEER_TENSORFLOW=1, the peer also runs on TensorFlow.
benchmark: .venv/ready .venv-peer/ready .venv-dl4bi/ready \
		$(if $(PEER_TENSORFLOW),.venv-peer-tensorflow/ready)
	.venv/bin/python benchmarks/compare.py $(PEER) --dl4bi .venv-dl4bi/bin/python \
		$(if $(PEER_TENSORFLOW),--peer-tensorflow .venv-peer-tensorflow/bin/python) $(ARGS)

convergence: .venv/ready .venv-peer/ready
	.venv/bin/python benchmarks/compare.py $(PEER) --workloads convergence $(ARGS)

scale: .venv/ready
	.venv/bin/python benchmarks/scale.py $(ARGS)

survey: .venv/ready .venv-peer/ready
	.venv/bin/python benchmarks/survey.py $(PEER) $(ARGS)

real-data: .venv/ready
	.venv/bin/python benchmarks/estimator.py $(DATA) $(ARGS)

inference: .venv/ready .venv-inference/ready
	.venv/bin/python benchmarks/inference.py .venv-inference/bin/python $(ARGS)

agreement: .venv/ready .venv-peer/ready
	.venv/bin/python benchmarks/agreement.py .venv-peer/bin/python $(ARGS)

# Runs DeepSensor's own tests in an environment, but not those that download data.
define deepsensor_tests
	cd build/deepsensor && PYTHONPATH=../../tests/client ../../$(1)/bin/pytest -q tests \
		-p deepsensor_plugin --backend $(BACKEND) --ignore tests/test_sources.py \
		-c /dev/null --rootdir . --confcutdir . --disable-warnings $(ARGS)
endef

deepsensor: .venv-deepsensor/ready .venv-deepsensor-peer/ready build/deepsensor/ready
	$(call deepsensor_tests,.venv-deepsensor)
	PYTHONPATH=tests/client .venv-deepsensor/bin/pytest -q tests/client/test_deepsensor.py \
		-p deepsensor_plugin --backend $(BACKEND) --peer .venv-deepsensor-peer/bin/python

deepsensor-peer: .venv-deepsensor-peer/ready build/deepsensor/ready
	$(call deepsensor_tests,.venv-deepsensor-peer)

era5: .venv-deepsensor/ready .venv-deepsensor-peer/ready
	.venv-deepsensor/bin/python benchmarks/era5.py .venv-deepsensor-peer/bin/python $(DATA) $(ARGS)

build/deepsensor/ready: | .venv-deepsensor/ready
	.venv-deepsensor/bin/pip download --quiet --no-deps --no-binary deepsensor $(DEEPSENSOR) -d $(@D)
	tar -xzf $(@D)/deepsensor-*.tar.gz -C $(@D) --strip-components 1 $(subst ==,-,$(DEEPSENSOR))/tests
	touch $@

# Makes the environment of the target, and installs the arguments in it.
define environment
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet $(1)
	touch $@
endef

.venv/ready: pyproject.toml
	$(call environment,$(TORCH) --editable ".[dev]")

.venv-peer/ready:
	$(call environment,$(PEER_TORCH) neuralprocesses==0.2.7)

.venv-peer-tensorflow/ready:
	$(call environment,neuralprocesses==0.2.7 $(PEER_TENSORFLOW_NEEDS))

.venv-inference/ready:
	$(call environment,$(TORCH) pyro-ppl==1.9.1 lampe==0.9.0)

.venv-dl4bi/ready:
	$(call environment,dl4bi==0.1.3)

.venv-torch/ready .venv-jax/ready .venv-tensorflow/ready: .venv-%/ready: pyproject.toml
	$(call environment,$(if $(filter torch,$*),$(TORCH)) statsmodels --editable ".[$*$(COMMA)plot]")

.venv-deepsensor/ready: pyproject.toml
	$(call environment,$(DEEPSENSOR_NEEDS) --editable .)

.venv-deepsensor-peer/ready:
	$(call environment,$(DEEPSENSOR_NEEDS) neuralprocesses==0.2.7)

# uv can choose the lowest version that each requirement allows.
.venv-oldest/ready: pyproject.toml
	$(call environment,uv)
	$(@D)/bin/uv pip install --quiet --python $(@D) --resolution lowest-direct --editable ".[dev]" \
		|| (rm $@; false)
