# Recipes find or install their tools through scripts/tools.
tool = "$$(scripts/tools $(1))/$(1)"

.PHONY: build dist test test-full test-race test-exhaustive test-interop test-versions test-upgrade mutants chaos histories fuzz lint generate demo bench bench-peers tools

build:
	go build -o bin/ ./cmd/...

VERSION ?= $(shell git describe --tags --always --dirty)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

dist:
	scripts/dist '$(VERSION)' $(PLATFORMS)

# Installing ahead keeps downloads out of the tests' time limits.
tools:
	@for name in postgresql mysql mariadb pgbouncer spin chromium promtool; do scripts/tools $$name >/dev/null || exit; done

# The end-to-end tests are too many for every run, so make test takes one or two of each feature.
HANDOFFS = RandomWorkloadUnderKills|PlannedHandoffs|OwnerKilledOrFrozen
FEATURES = Cases|SourceContract|SchemaAll|CutoverPostgres|RepairWritesOnlyWhatDiffers|KeepDeleted|History|ShardsShareATable|KafkaGetsEachChangeOnce
END_TO_END = -run '^Test($(HANDOFFS)|$(FEATURES))$$'
test: tools
	go test -ldflags=-w -timeout 20m $$(go list ./... | grep -v '/test$$')
	go test -ldflags=-w -timeout 40m ./test $(END_TO_END)

test-full:
	$(MAKE) test END_TO_END=-full

# The detector makes a server test several times slower, so it gets the code that is concurrent by design.
RACY = RandomWorkloadUnderSchemaChangesResyncsAndHandoffs|SchemaAll|CutoverPostgres|RepairWritesOnlyWhatDiffers|KafkaGetsEachChangeOnce
test-race: tools
	go test -race -ldflags=-w -timeout 20m ./coordinator/... ./reader/... ./streamload ./test/sim ./internal/connector/doris ./internal/connector/kafka
	go test -race -ldflags=-w -timeout 20m ./test -run '^Test($(RACY))$$'

test-exhaustive: tools
	go test -ldflags=-w -timeout 90m ./test -full -exhaustive

# The tests in test/interop run real brokers, warehouses and other people's programs, and only with -interop.
test-interop: tools
	@for name in kafka debezium debezium-jdbc apicurio clickhouse; do scripts/tools $$name >/dev/null || exit; done
	go test -count=1 -ldflags=-w -timeout 30m ./test/interop -interop
	go test -count=1 -ldflags=-w -timeout 30m ./test -interop -run 'TestRandomWorkloadUnderKills|TestPlannedHandoffs|TestOwnerKilledOrFrozen|TestKeepDeleted|TestHistory$$|OfAHistory|FilteredShards|ItsShard'

# For example: make test-versions VERSIONS='14 8.0' ARGS='-run TestCases'
VERSIONS = 18 17 16 15 14 8.4 9 8.0
test-versions: tools
	scripts/test-versions '$(VERSIONS)' $(ARGS)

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
chaos: tools
	@for name in kafka clickhouse; do scripts/tools $$name >/dev/null || exit; done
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

bench-peers:
	@for name in postgresql mysql sysbench pgcopydb kafka debezium debezium-jdbc; do scripts/tools $$name >/dev/null || exit; done
	go run ./test/bench --peers --chart docs/performance.svg $(ARGS)
