E2E     := cmd/kernlet/e2e
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null | sed 's/^v//')
export PATH := $(CURDIR)/.tools:$(PATH)
# As in the release. One setting for every target also lets them share what Go has compiled.
export CGO_ENABLED := 0
# The property tests repeat exactly. RAPID_SEED=0 draws new cases.
export RAPID_SEED ?= 1

.PHONY: build run unit race simulate e2e e2e-node e2e-cases e2e-install e2e-upgrade test test-long test-current
.PHONY: test-handover test-vendors test-monitoring test-packages test-packager metrics-server conformance
.PHONY: test-vm test-vm-short test-vm-full test-vm-suites test-vm-packages test-arm64 test-windows lint dist bench soak clean

build:
	.ci/build bin '$(VERSION)'

run: build
	@$(E2E)/lab/demo

unit:
	go test ./...

# The tag adds the SDK's examples, which take too long to build for `make unit`.
race:
	@command -v gcc >/dev/null || $(E2E)/lab/install compiler
	CGO_ENABLED=1 go test -race -tags examples ./...
	go -C $(E2E) test ./bench

simulate:
	go test -count 1 -tags planted ./core/simulation -schedules 2000

# The end-to-end tests have four parts, each with a lab of its own. A large machine can run LANES of them at once.
# RUN picks tests, as in: make e2e RUN=Cases/life-
# CASES runs scripts from any folder instead, as in: make e2e CASES='DIR/*.sh'
LANES ?= 1
LAB   ?= e2e
# With these, CI on a machine without caches would take over 45 minutes.
LONG  := ^TestMetricsServer|^TestNode$$/^resume-
E2E_TEST = KERNLET_BIN=$${KERNLET_BIN:-$(CURDIR)/bin} go -C $(E2E) test -p 1 -count 1 -timeout $$(($${SLOWDOWN:-1} * 60))m $(TESTFLAGS)
ifdef CASES
override CASES := $(abspath $(CASES))
export CASES
export SHARE := $(subst $() ,:,$(sort $(patsubst %/,%,$(dir $(wildcard $(CASES))))))
RUN ?= ^TestCases$$
endif

e2e: build
ifdef RUN
	LAB=$(LAB) $(E2E_TEST) -v -run '$(RUN)' . ./install
else
	$(MAKE) --no-print-directory --keep-going -j$(LANES) e2e-node e2e-cases e2e-install e2e-upgrade
endif

e2e-node:
	LAB=$(LAB) $(E2E_TEST) -skip '^Test(Cases|Beyond|Current)$$|$(LONG)' .

e2e-cases:
	LAB=$(LAB)-cases $(E2E_TEST) -run '^Test(Cases|Beyond)$$' .

e2e-install:
	LAB=$(LAB)-install $(E2E_TEST) ./install

e2e-upgrade:
	LAB=$(LAB) $(E2E_TEST) -run '^TestUpgrade' ./handover

test:
	$(MAKE) race
	$(MAKE) simulate
	$(MAKE) e2e

test-long: build metrics-server
	LAB=$(LAB) $(E2E_TEST) -v -run '$(LONG)' .

# Each of these runs the folder of its name.
test-handover test-vendors test-monitoring test-packages: build
	LAB=$(LAB) $(E2E_TEST) -v -run '$(RUN)' -skip InGuest ./$(@:test-%=%)

test-packages: test-packager
test-packager:
	go -C .ci/packager test .

metrics-server:
	$(E2E)/lab/install program $@ sigs.k8s.io/metrics-server/cmd/metrics-server@v0.8.1

# What needs the newest Kubernetes, which is built from source. `make e2e K8S=1.37` runs the other tests on it.
test-current:
	$(MAKE) e2e K8S=1.37 RUN='^Test(Current|Kubeadm|EveryKubeletFlagIsKnown)$$'
	$(MAKE) test-vendors test-handover K8S=1.37 RUN='^Test(GPUDriver|Takeover|ControlPlane)'

conformance: build
	@KERNLET_BIN=$${KERNLET_BIN:-$(CURDIR)/bin} $(E2E)/conformance/run

# The same tests, and those of a boot, with a virtual machine as the node. Every deadline is SLOWDOWN times as long.
IN_GUEST := test-vm test-vm-short test-vm-full test-vm-suites test-vm-packages
$(IN_GUEST): export BACKEND := guest
$(IN_GUEST): export SLOWDOWN ?= $(if $(KVM),1,5)
$(IN_GUEST): export LAB := $(LAB)-vm
# These stand in for systemd or work without it, run no node, need two at once, or need Kubernetes 1.37.
HOST_ONLY := SystemdNotifications|GracefulShutdown|Kubeadm$$|EveryKubeletFlag|Archive|GoInstall|LabDownload
HOST_ONLY := $(HOST_ONLY)|ReservedCgroups|LockFile|PrivateImagesStay
# Under emulation, no container crashes within the 250 ms that count as at once.
TOO_SLOW := $(if $(KVM),,|^TestNode$$/^life-crash-at-once$$)
test-vm: build $(if $(CASES),,metrics-server)
	$(E2E_TEST) -v -run '$(RUN)' -skip '^Test($(HOST_ONLY)|Current|FullNode|ControlPlane)$(TOO_SLOW)' \
	  . $(if $(CASES),,./boot ./install ./handover)

test-vm-short: build
	$(E2E_TEST) -v -run '^TestOwnUnit$$/^reboot$$' ./boot

test-vm-full: build
	$(E2E_TEST) -v -run '^TestFullNode$$' ./boot

test-vm-suites: build
	$(E2E_TEST) -v -run '^Test(Prometheus|GPUDriver|Shipping|ControlPlane)$$' ./monitoring ./vendors ./handover

test-vm-packages: build
	$(E2E_TEST) -v -run InGuest ./packages

test-arm64:
	GOARCH=arm64 $(E2E)/lab/on-arm64 go test -timeout 60m ./...

test-windows:
	$(E2E)/wine/run

# A cache that checkouts share names files in the other ones, which may be gone.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/.tools/lint-cache
# Collecting garbage less often spends memory to save time.
lint: export GOGC := 400
lint:
	.ci/tools
	.tools/golangci-lint run --allow-serial-runners ./...
	GOOS=windows go vet ./...
	cd $(E2E) && $(CURDIR)/.tools/golangci-lint run --allow-serial-runners ./...
	cd .ci/packager && $(CURDIR)/.tools/golangci-lint run --allow-serial-runners ./...
	$(E2E)/lab/install shellcheck
	shellcheck $$(git ls-files '*.sh') $$(git grep -lE '^#!/bin/(ba)?sh' -- $(E2E) .ci proto ':!*.sh' ':!*.go')
	proto/generate --check
	go mod tidy -diff

dist:
	.ci/dist '$(VERSION)'

bench: build
	$(E2E)/lab/bench $(ARGS)

soak: build
	$(E2E)/soak/run $(ARGS)

clean:
	rm -rf bin dist
