# Every target needs only Go. scripts/tool.sh finds or installs the rest.

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
PKGS ?= ./...
TESTFLAGS ?=
PG_MAJORS ?= 14 15 16 17 18
PG_CONFIG ?= pg_config
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
BINARY ?= bin/pgsteel
DIST ?= dist

LDFLAGS = -s -w -X github.com/pgsteel/pgsteel/cmd.Version=$(VERSION)
TOOL = scripts/tool.sh
TEST_TOOLS = node node-postgres deno goose pgbouncer locales
RACE_PKGS = ./internal/engine ./internal/scheduler ./internal/plan ./internal/rowstate ./internal/work ./internal/simulation ./replicator ./evaluator ./service
RACE_TESTS = TestModelOfHistory|TestConcurrentTransfers|TestRowLockedForOverASecond|TestOwnersSeeNothing|TestHistoryAcrossARegistration|TestVerifyChecksEveryPage
MODULES = $(dir $(wildcard go.mod */go.mod examples/*/go.mod))
TYPESCRIPT = $(shell git ls-files '*.ts')

.PHONY: build dist sql extension install-extension test test-race test-matrix test-northwind soak lint demo bench tools

build:
	CGO_ENABLED=0 go build -trimpath -ldflags '$(LDFLAGS)' -o '$(BINARY)' ./cmd/pgsteel

dist:
	scripts/dist.sh '$(DIST)' '$(VERSION)' $(PLATFORMS)

# The extension's files, from migrations/.
sql:
	go run ./migrations/gensql sql

extension: sql
	$(MAKE) install-extension

# Needs no Go, so it also works under sudo.
install-extension:
	share=$$('$(PG_CONFIG)' --sharedir) && mkdir -p "$(DESTDIR)$$share/extension" && \
		install -m 644 sql/steel.control sql/steel--*.sql "$(DESTDIR)$$share/extension"

# Narrow it with: make test PKGS=./replicator TESTFLAGS='-run Shutdown -v'
test:
	$(TOOL) postgres $(TEST_TOOLS) -- go test -timeout 20m $(TESTFLAGS) $(PKGS)

# The race detector needs cgo, and so a C compiler.
test-race:
	$(TOOL) postgres deno gcc -- go test -race -short $(TESTFLAGS) $(RACE_PKGS)
	$(TOOL) postgres deno gcc -- go test -race -run '$(RACE_TESTS)' $(TESTFLAGS) ./e2e

test-matrix:
	@failed=; for major in $(PG_MAJORS); do \
		echo "PostgreSQL $$major"; \
		$(TOOL) pg$$major $(TEST_TOOLS) -- go test -count=1 $(TESTFLAGS) $(PKGS) || failed="$$failed $$major"; \
	done; \
	[ -z "$$failed" ] || { echo "failed on PostgreSQL$$failed"; exit 1; }

test-northwind:
	$(if $(PGSTEEL_NORTHWIND),,$(error set PGSTEEL_NORTHWIND to the path of northwind.sql))
	PGSTEEL_NORTHWIND='$(abspath $(PGSTEEL_NORTHWIND))' $(TOOL) postgres -- go test -tags northwind -run Northwind $(TESTFLAGS) ./e2e

soak:
	$(TOOL) postgres $(TEST_TOOLS) -- go test -tags soak -timeout 2h -run Soak $(TESTFLAGS) ./internal/simulation ./e2e

# golangci-lint caches a finding by file content, with the path of the checkout that had it first. If that checkout is
# gone, its nolint comments are not found, so each checkout has a cache of its own.
lint: export GOLANGCI_LINT_CACHE = $(CURDIR)/.tools/golangci-lint-cache
lint:
	for module in $(MODULES); do \
		go -C $$module vet -tags soak,northwind ./... && (cd $$module && "$(CURDIR)/$(TOOL)" golangci-lint -- golangci-lint run ./...) || exit; \
	done
	$(if $(TYPESCRIPT),$(TOOL) deno -- deno check --no-lock $(TYPESCRIPT))

demo:
	$(TOOL) postgres -- go run ./examples/demo

bench:
	cd bench && ../$(TOOL) postgres deno -- go run . $(BENCHFLAGS)

# Installs all that test and lint need, and runs nothing.
tools:
	$(TOOL) postgres $(TEST_TOOLS) gcc golangci-lint pg18
