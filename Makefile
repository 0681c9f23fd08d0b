# Each target installs what it needs on Debian or Ubuntu, as root or through sudo.

CARGO := scripts/cargo.sh
TARGET := $(or $(CARGO_TARGET_DIR),target)
LAB := scripts/as-root.sh tests/lab/lab.sh
# Tests on hosts spend about half of their time waiting.
THREADS ?= $(shell echo $$((2 * $$(nproc))))
FILTER ?=
SEED ?= 1
ROUNDS ?= 20
OLDER_KUBERNETES = QUORATE_TEST_OLDER_KUBERNETES="$$(scripts/as-root.sh tests/lab/prepare.sh kubernetes 1.33.4)"
REGISTRY = QUORATE_TEST_REGISTRY="$$(scripts/as-root.sh tests/lab/prepare.sh registry)"
# Calico's manifests are not part of this project. A copy beside the checkout is used where there is one.
export QUORATE_TEST_CALICO_MANIFESTS ?= $(realpath ../shared/calico)

BUILD_PACKAGES := ca-certificates curl gcc git libc6-dev libprotobuf-dev protobuf-compiler
LAB_PACKAGES := age debian-archive-keyring gpg iproute2 mmdebstrap mount nftables openssh-client openssl systemd-container time tmux
LINT_PACKAGES := shellcheck
VM_PACKAGES := e2fsprogs qemu-system-x86

.PHONY: help build demo demo-kubernetes demo-shell demo-down test test-released test-slow test-hosts test-arm64 test-patroni test-install test-vm chaos bench dist lint image packages

help: ## List these targets
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/make \1\t\2/p' Makefile | expand -t 22

build: packages ## Build target/debug/quorate
	@$(CARGO) build --locked

demo: build image ## Boot three hosts on this machine and make them an etcd cluster
	@scripts/as-root.sh scripts/demo.sh "$(TARGET)/debug/quorate"

demo-kubernetes: build image ## Boot three hosts on this machine and make them a Kubernetes cluster; needs micromamba
	@scripts/as-root.sh scripts/demo.sh "$(TARGET)/debug/quorate" kubernetes

demo-shell: ## Open a shell on the demo's controller
	@$(LAB) controller demo

demo-down: ## Remove the demo
	@$(LAB) down demo

test: packages image ## Run every test, or those that match FILTER=text, and list those that cannot run
	@scripts/test.sh "$(THREADS)" $(FILTER)

test-released: packages image ## Build the released commit, make a cluster with it, and carry on with today's build
	@scripts/build-released.sh "$(TARGET)/released"
	@QUORATE_TEST_RELEASED="$(TARGET)/released/debug/quorate" scripts/test.sh "$(THREADS)" released::binary::

test-slow: packages image ## Run the tests that are too slow for CI, or those of them that match FILTER=text
	@$(OLDER_KUBERNETES) $(REGISTRY) QUORATE_TEST_SLOW=1 ONLY_NEEDING=QUORATE_TEST_SLOW scripts/test.sh 1 $(FILTER)

test-hosts: packages image ## Run a cluster's whole life on Debian 13 and on look-alikes of other systems
	@QUORATE_TEST_SYSTEMS=1 scripts/test.sh 2 systems::

test-arm64: packages image ## Let an emulated arm64 host join amd64 hosts (minutes; needs Linux 6.7)
	@QUORATE_TEST_ARM64=1 scripts/test.sh 1 systems::arm64::

test-patroni: packages image ## Test a real Patroni and PostgreSQL through a replacement and an upgrade; needs micromamba
	@folder="$$(scripts/prepare-patroni.sh "$(TARGET)/patroni")" && QUORATE_TEST_PATRONI="$$folder" scripts/test.sh 1 team::patroni::

test-install: dist image ## Install from the .deb, each archive, the crate and git, and build a cluster with each; needs micromamba
	@scripts/test-install.sh "$(TARGET)" $(FILTER)

test-vm: build ## Test --fix on real swap, modules and a clock, in an emulated guest (minutes; not in CI)
	@scripts/as-root.sh tests/vm/run.sh "$(TARGET)/debug/quorate"

chaos: packages image ## Play random histories of commands, kills and faults; SEED=n ROUNDS=n, and FILTER=etcd or kubernetes
	@$(OLDER_KUBERNETES) QUORATE_TEST_SEED="$(SEED)" QUORATE_TEST_ROUNDS="$(ROUNDS)" scripts/test.sh 1 \
		$(if $(filter kubernetes,$(FILTER)),,chaos::the_history) $(if $(filter etcd,$(FILTER)),,chaos::kubernetes::)

bench: packages image ## Time quorate on lab hosts; FILTER picks of: up kubernetes kubernetes-fleet pauses adopt latency uplink preflight fleet backup
	$(CARGO) bench --locked --bench speed --config 'target."cfg(unix)".runner="scripts/bench.sh"' -- $(FILTER)

dist: packages ## Build the Linux archives and .debs in target/dist; without micromamba, an archive for this machine
	@scripts/dist.sh "$(TARGET)"

lint: packages ## Run rustfmt, clippy and shellcheck, and check that the released lists only grew
	$(CARGO) fmt --check
	$(CARGO) clippy --locked --all-targets -- --deny warnings
	scripts/shellcheck.sh
	scripts/check-released-lists.sh

image: packages ## Build the disk image of the lab's hosts, and fetch Debian's etcd
	@scripts/as-root.sh tests/lab/prepare.sh >/dev/null

packages:
	@scripts/install-packages.sh $(BUILD_PACKAGES) \
		$(if $(filter-out build dist lint,$(MAKECMDGOALS)),$(LAB_PACKAGES)) \
		$(if $(filter lint,$(MAKECMDGOALS)),$(LINT_PACKAGES)) \
		$(if $(filter test-slow,$(MAKECMDGOALS)),skopeo) \
		$(if $(filter test-arm64,$(MAKECMDGOALS)),e2fsprogs qemu-system-arm) \
		$(if $(filter test-vm,$(MAKECMDGOALS)),$(VM_PACKAGES))
