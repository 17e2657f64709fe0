E2E     := cmd/kernlet/e2e
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null | sed 's/^v//')
export PATH := $(CURDIR)/.tools:$(PATH)
# The property tests repeat exactly. RAPID_SEED=0 draws new cases.
export RAPID_SEED ?= 1

.PHONY: build run unit race simulate e2e e2e-node e2e-cases e2e-install test test-windows lint dist bench soak clean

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

simulate:
	go test -count 1 -tags planted ./core/simulation -schedules 2000

# The end-to-end tests mostly wait, so LANES of their three parts run at once, each in a lab of its own.
# RUN picks tests, as in: make e2e RUN=Cases/life-
LANES ?= 2
LAB   ?= e2e
E2E_TEST = KERNLET_BIN=$${KERNLET_BIN:-$(CURDIR)/bin} CGO_ENABLED=0 go -C $(E2E) test -p 1 -count 1 -timeout 60m $(TESTFLAGS)
SCRIPTS := '^Test(Cases|Beyond)$$'

e2e: build
ifdef RUN
	LAB=$(LAB) $(E2E_TEST) -v -run '$(RUN)' ./...
else
	$(MAKE) --no-print-directory --keep-going -j$(LANES) e2e-node e2e-cases e2e-install
endif

e2e-node:
	LAB=$(LAB) $(E2E_TEST) -skip $(SCRIPTS) .

e2e-cases:
	LAB=$(LAB)-cases $(E2E_TEST) -run $(SCRIPTS) .

e2e-install:
	LAB=$(LAB)-install $(E2E_TEST) ./install

test:
	$(MAKE) race
	$(MAKE) simulate
	$(MAKE) e2e

test-windows:
	$(E2E)/wine/run

# A cache that checkouts share names files in the other ones, which may be gone.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/.tools/lint-cache
lint:
	.ci/tools
	.tools/golangci-lint run --allow-serial-runners ./...
	GOOS=windows go vet ./...
	cd $(E2E) && $(CURDIR)/.tools/golangci-lint run --allow-serial-runners ./...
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
