# Recipes find or install their tools through scripts/tools.
tool = "$$(scripts/tools $(1))/$(1)"

.PHONY: build dist test test-full test-interop test-versions test-upgrade mutants chaos histories fuzz lint generate demo bench tools

build:
	go build -o bin/ ./cmd/...

VERSION ?= $(shell git describe --tags --always --dirty)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

dist:
	scripts/dist '$(VERSION)' $(PLATFORMS)

# Installing ahead keeps downloads out of the tests' time limits.
tools:
	@for name in postgresql mysql mariadb pgbouncer spin chromium promtool; do scripts/tools $$name >/dev/null || exit; done

test: tools
	go test -race -ldflags=-w -timeout 40m ./...

test-full: tools
	go test -ldflags=-w -timeout 60m ./test -full

# The tests in test/interop run real brokers, warehouses and other people's programs, and only with -interop.
test-interop: tools
	@for name in kafka debezium debezium-jdbc apicurio clickhouse; do scripts/tools $$name >/dev/null || exit; done
	go test -count=1 -ldflags=-w -timeout 30m ./test/interop -interop
	go test -count=1 -ldflags=-w -timeout 30m ./test -interop -run 'TestRandomWorkloadUnderKills|TestPlannedHandoffs|TestOwnerKilledOrFrozen|TestKeepDeleted|TestHistory$$|OfAHistory|FilteredShards|ItsShard'

test-versions: tools
	for version in 14 15 16 17; do \
		scripts/tools postgresql $$version && \
		BATON_TEST_POSTGRESQL=$$version go test -timeout 20m ./internal/connector/postgres/... ./test || exit; \
	done
	for version in 8.0 9; do \
		scripts/tools mysql $$version && \
		BATON_TEST_MYSQL=$$version go test -timeout 20m ./internal/connector/mysql/... ./test || exit; \
	done

# The release whose jobs must go on. It is built from the repository's history.
RELEASED = 4a8a382
test-upgrade: tools
	rm -rf bin/released && mkdir -p bin/released/.source
	git archive $(RELEASED) | tar -x -C bin/released/.source
	go build -C bin/released/.source -o .. ./cmd/baton
	go test -count=1 ./test/upgrade -released '$(CURDIR)/bin/released/baton'

mutants:
	go test -count=1 -timeout 0 -v ./test/sim -run WithoutEachRule -mutants

SEED = 1
FAULTS = 1000
chaos:
	go test -count=1 -timeout 0 -v ./test/chaos -seed $(SEED) -faults $(FAULTS)

HISTORIES = 5000
PAIR = postgresql-to-postgresql
histories:
	go test -count=1 -timeout 0 ./test/histories -run 'TestHistories/$(PAIR)' -seed $(SEED) -histories $(HISTORIES)

# The go command fuzzes one function at a time.
FUZZTIME = 20s
fuzz:
	git grep -o '^func Fuzz[A-Za-z]*' -- '*_test.go' | sed 's/:func / /' | while read -r file name; do \
		go test -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZTIME) "./$$(dirname "$$file")" || exit; \
	done

# Cached findings carry the paths of the checkout that made them, so checkouts must not share a cache.
lint: export GOLANGCI_LINT_CACHE = $(CURDIR)/.cache/golangci-lint
lint:
	$(call tool,golangci-lint) run
	go vet ./...
	$(call tool,buf) lint

generate:
	$(call tool,buf) generate

demo:
	go run ./test/demo

# For example: make bench ARGS='--scale 0.1 insert hot'
bench:
	go run ./test/bench $(ARGS)
