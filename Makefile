CONTROLLER_GEN_VERSION := v0.23.0
GOLANGCI_LINT_VERSION := v2.15.0
OLDEST_KUBERNETES := 1.34

# Tools live in the user's cache, so that a fresh clone does not build them again.
TOOLS := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/gpuwright/tools
CONTROLLER_GEN := $(TOOLS)/controller-gen-$(CONTROLLER_GEN_VERSION)/controller-gen
GOLANGCI_LINT := $(TOOLS)/golangci-lint-$(GOLANGCI_LINT_VERSION)/golangci-lint
OLDEST := $(TOOLS)/kubernetes-$(OLDEST_KUBERNETES)

# go-nvml wraps NVML's deprecated functions too, with a warning for each.
export CGO_CFLAGS := -O2 -g -Wno-deprecated-declarations

.PHONY: help build demo test test-all test-race test-oldest test-release test-hardware chaos fuzz bench lint cross generate check-generated image release publish packages

help: ## List these commands
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build the programs into bin/
	go build -o bin/ ./cmd/...

demo: ## Run Gpuwright on real Kubernetes with simulated GPUs
	go run ./cmd/gpuwright-lab demo

# The first run also builds Kubernetes. The longest package is named so that it starts first.
test: SHORT := -short
test: ## Run the tests but the longest; those on real nodes need root
test-all: ## Run the longest too, which doubles the time
test test-all: packages
	@[ "$$(id -u)" = 0 ] || echo "Without root, the tests on real nodes are skipped."
	go test $(SHORT) -timeout 60m ./test/e2e ./...

# Tests build their labs' programs, so GOFLAGS has those watched too. They report to files.
test-race: ## Run the tests that need no real node or browser with the race detector
	go test -race -timeout 60m ./api/... ./charts/... $$(go list ./internal/... | grep -v -e /image/push -e /labtest)
	reports=$$(mktemp -d) && GOFLAGS="$$(go env GOFLAGS) -race" GORACE="log_path=$$reports/race" go test -count 1 -timeout 60m -run TestChaos ./test/e2e; \
	status=$$?; ! cat $$reports/* 2>/dev/null && exit $$status

test-oldest: packages ## Install and run a GPU pod on conda-forge's build of the oldest Kubernetes; needs root and micromamba
	test -d $(OLDEST) || micromamba create --yes --quiet --prefix $(OLDEST) --channel conda-forge kubernetes-server=$(OLDEST_KUBERNETES) kubernetes-node=$(OLDEST_KUBERNETES)
	GPUWRIGHT_LAB_PROGRAMS=$(OLDEST)/bin GPUWRIGHT_REQUIRE_REAL=1 go test -count 1 -v -run TestInstallRunsTheExamplePod ./test/e2e

test-release: ## Use the files in dist/ as a newcomer would, and run the manual's commands
	go test -tags release -timeout 60m -count 1 ./test/release

test-hardware: ## Run inventory, CDI and the test kernel on this machine's GPUs
	go test -tags hardware -count 1 -v ./test/hardware

chaos: ## Strike ROUNDS rollouts and layout changes, in an order that SEED decides
	go test -timeout 0 -count 1 -v -run TestChaos ./test/e2e -chaos.rounds $(or $(ROUNDS),20) -chaos.seed $(or $(SEED),$(shell date +%s))

# go test -fuzz would compile every dependency again with counters. Only our own code needs them.
fuzz: ## Fuzz each parser for FUZZTIME, such as 5m, or on 500,000 inputs
	@git grep -o '^func Fuzz[A-Za-z]*' -- '*_test.go' | while IFS=': ' read -r file _ name; do \
		echo "$$name"; \
		go test -gcflags='github.com/gpuwright/...=-d=libfuzzer' -run '^$$' "./$$(dirname "$$file")" -v -count 1 -args \
			-test.fuzz "^$$name$$" -test.fuzztime $(or $(FUZZTIME),500000x) -test.fuzzcachedir "$$(go env GOCACHE)/fuzz" || exit; \
	done

bench: packages ## Measure the figures of docs/performance.md; needs root
	go test -timeout 60m -run '^$$' -bench . -benchtime 5x ./internal/advisor
	go test -p 1 -run '^$$' -bench . -benchtime 1x ./internal/agent/metrics ./internal/advice/...
	go test -timeout 60m -run '^$$' -bench . -benchtime 5x ./test/e2e
	go test -timeout 60m -run '^$$' -bench . -benchtime 3x ./test/dashboard
	go test -timeout 60m -run '^$$' -bench . -benchtime 1x -v ./test/scale

lint: $(GOLANGCI_LINT) ## Run golangci-lint and go vet
	$(GOLANGCI_LINT) run
	go vet -tags hardware,release ./...

cross: ## Check that the CLI and the lab build without cgo for other systems
	CGO_ENABLED=0 GOOS=darwin GOARCH=arm64 go build ./cmd/gpuwright ./cmd/gpuwright-lab
	CGO_ENABLED=0 GOOS=windows GOARCH=amd64 go build -o /dev/null ./cmd/gpuwright

generate: $(CONTROLLER_GEN) ## Regenerate deep copies, CRDs, the values schema and reference pages
	$(CONTROLLER_GEN) object crd paths=./api/... output:crd:dir=charts/gpuwright/charts/crds/crds
	go generate ./...

check-generated: ## Fail if generated files or go.mod are stale
	go mod tidy -diff
	@digest() { git ls-files -z --cached --others --exclude-standard | xargs -0 cksum; }; \
	before=$$(digest) && $(MAKE) --no-print-directory generate && [ "$$before" = "$$(digest)" ] || \
	{ echo "Generated files were stale, and have been rewritten:"; git status --short; exit 1; }

image: ## Build the image and push it to IMAGE, as in IMAGE=registry.example.com/gpuwright:0.1.0
	GOFLAGS="$$(go env GOFLAGS) -trimpath" go run ./internal/image/push --image "$(IMAGE)"

release: ## Build all of a release into dist/, for the image REPOSITORY
	$(call install,gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user,aarch64-linux-gnu-gcc qemu-aarch64)
	rm -rf dist
	GOFLAGS="$$(go env GOFLAGS) -trimpath" go run ./internal/release $(REPOSITORY:%=--repository=%)

publish: ## Push the image and the OLM bundle of dist/ to REPOSITORY
	go run ./internal/release --publish $(REPOSITORY:%=--repository=%)

# Real nodes need a runc with seccomp, which Go alone cannot build, and the dashboard's tests a browser.
packages:
	$(call install,runc chromium fonts-liberation,runc chromium)

# As root on Debian, installs some packages unless all of some programs are there.
define install
	@if ! which $(2) >/dev/null && [ "$$(id -u)" = 0 ] && command -v apt-get >/dev/null; then \
		apt-get update -qq && apt-get install -qq --no-install-recommends $(1); \
	fi
endef

$(CONTROLLER_GEN):
	GOBIN=$(@D) go install sigs.k8s.io/controller-tools/cmd/controller-gen@$(CONTROLLER_GEN_VERSION)

$(GOLANGCI_LINT):
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)
