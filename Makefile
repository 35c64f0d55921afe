PYTHON ?= python3
BIN := .venv/bin

# The targets that install Debian's packages, or start daemons, need root.
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
APT := $(SUDO) apt-get update -qq && $(SUDO) apt-get install -y -qq --no-install-recommends
# A network of its own, with nothing in it but loopback.
ISOLATED := $(SUDO) unshare --net sh -c \
	'ip link set lo up && ip addr add 127.0.0.2/8 dev lo && exec "$$@"' sh

.PHONY: demo test lint browser bench package-check
.PHONY: test-s3 test-slurm test-ssh test-tls test-schedules test-prefect test-kubernetes
.PHONY: test-hosts test-portable test-peers test-napari test-firefox bench-peers

demo: .venv/core.done
	$(BIN)/smapdask demo

test: lint
	$(BIN)/pytest -q -n 2 --dist worksteal

lint: .venv/test.done
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Without it, the tests of the report in a browser are skipped.
browser:
	command -v chromedriver || { $(APT) chromium chromium-driver; }

# The kernels as a processor without AVX2 or AVX-512 gets them.
test-portable: .venv/test.done
	NUMBA_CPU_NAME=generic $(BIN)/pytest -q tests/test_boundary.py tests/test_smap_kernels.py

test-s3: .venv/test.done
	$(BIN)/pytest -q tests/test_s3.py

test-slurm: .venv/test.done
	test -x /usr/sbin/slurmd || { $(APT) slurmctld slurmd slurm-client munge iproute2; }
	$(ISOLATED) $(BIN)/pytest -q tests/services/on_slurm.py

test-ssh: .venv/test.done
	test -x /usr/sbin/sshd && command -v faketime || \
		{ $(APT) openssh-server openssh-client iproute2 faketime; }
	$(ISOLATED) $(BIN)/pytest -q tests/services/on_ssh.py

test-hosts: .venv/test.done
	command -v ip || { $(APT) iproute2; }
	$(ISOLATED) $(BIN)/pytest -q tests/services/on_hosts.py

test-tls: .venv/test.done
	$(BIN)/pytest -q tests/services/on_tls.py

test-schedules: .venv/test.done
	command -v crontab && command -v systemd-analyze || { $(APT) cron systemd; }
	$(BIN)/pytest -q tests/services/on_timers.py

test-prefect: .venv/prefect-apart.done
	.venv/prefect/bin/pytest -q tests/services/on_prefect.py

test-peers: .venv/peers-apart.done
	.venv/peers/bin/pytest -q -s tests/services/on_peers.py

test-napari: .venv/napari-apart.done
	command -v xvfb-run || { $(APT) xvfb xauth libgl1 libegl1 libgl1-mesa-dri libdbus-1-3 libfontconfig1 \
		libglib2.0-0 libxcb-cursor0 libxcb-icccm4 libxcb-keysyms1 libxcb-shape0 libxkbcommon-x11-0; }
	xvfb-run -a .venv/napari/bin/pytest -q -p no:napari tests/services/on_napari.py

# Debian 12 has no geckodriver: take it from conda-forge or from Mozilla.
test-firefox: .venv/test.done
	command -v firefox-esr || { $(APT) firefox-esr; }
	command -v geckodriver
	$(BIN)/pytest -q tests/test_report.py -k firefox

test-kubernetes: .venv/kubernetes-apart.done
	.venv/kubernetes/bin/pytest -q --noconftest tests/services/on_kubernetes.py

bench: .venv/bench.done
	test -x /usr/bin/time || { $(APT) time; }
	$(BIN)/python benchmarks/speed.py

bench-peers: .venv/peers-apart.done
	test -x /usr/bin/time || { $(APT) time; }
	.venv/peers/bin/python benchmarks/objects.py

# Installs the committed code from a wheel and from a git URL, and runs it outside the checkout.
package-check: $(BIN)/python
	bash .ci/package-check $(abspath $(BIN))/python

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/core.done: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

# These have many dependencies, which stay out of the main environment.
.venv/prefect-apart.done: pyproject.toml | $(BIN)/python
	$(PYTHON) -m venv .venv/prefect
	.venv/prefect/bin/python -m pip install -q -e '.[prefect]' hypothesis pytest
	touch $@

# TauFactor needs PyTorch, which takes gigabytes.
.venv/peers-apart.done: pyproject.toml | $(BIN)/python
	$(PYTHON) -m venv .venv/peers
	.venv/peers/bin/python -m pip install -q -e '.[bench]' hypothesis pytest porespy taufactor torch
	touch $@

.venv/napari-apart.done: pyproject.toml | $(BIN)/python
	$(PYTHON) -m venv .venv/napari
	.venv/napari/bin/python -m pip install -q -e '.[view]' hypothesis pytest
	touch $@

# Only the schema of DaskCluster is wanted from dask-kubernetes.
.venv/kubernetes-apart.done: | $(BIN)/python
	$(PYTHON) -m venv .venv/kubernetes
	.venv/kubernetes/bin/python -m pip install -q kubernetes-validate jsonschema pytest pyyaml
	.venv/kubernetes/bin/python -m pip install -q --no-deps dask-kubernetes
	touch $@

.venv/%.done: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[$*]'
	touch $@
