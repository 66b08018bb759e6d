GOLANGCI_LINT_VERSION := 2.15.0
BENCHSTAT_VERSION := v0.0.0-20250813145418-2f7363a06fe1
TOOLS := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/cqlguard/golangci-lint-$(GOLANGCI_LINT_VERSION)
MODULES := $(sort $(dir $(wildcard go.mod */go.mod cmd/*/go.mod)))

# One package at a time, because a machine has room for one cluster. -v shows
# its progress, and -count=1 keeps a cached result from standing in for a run.
INTEGRATION_TEST := go -C integration test -race -p 1 -count=1 -v

# Each takes over half a minute, mostly waiting for nodes, and rarely fails.
SLOW_TESTS := ^Test(RollingRestartThenANewNode|NodesReturnOnNewAddresses|LargeValuesOnASlowLinkRaiseNoAlarm|BulkScanOutlivesANode|SagaChaos|MoveOperations|GocqlsOwnTests)$$

.DEFAULT_GOAL := help
.PHONY: help build test announce-test test-slow test-4.1 unit simulate check-install soak demo migrate-demo login alerts bench drill drill-docs regions tck bench-lra bench-migrate lint check-released check-api record-api cluster-up cluster-down need-race need-cassandra need-tools
.NOTPARALLEL:

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9.-]+:.*## / { printf "  make %-13s %s\n", $$1, $$2 }' Makefile

build: ## Build the command, as bin/cqlguard
	go -C cmd/cqlguard build -o "$(CURDIR)/bin/cqlguard"

test: announce-test unit check-install need-cassandra need-tools ## Run the unit tests, then the tests on real Cassandra
	$(INTEGRATION_TEST) -timeout 60m -skip '$(SLOW_TESTS)' ./...

announce-test:
	@echo "This takes about 25 minutes on two cores. For the unit tests alone, which take about 10, run make unit."

test-slow: need-race need-cassandra need-tools ## Run the tests on real Cassandra that make test leaves out
	$(INTEGRATION_TEST) -timeout 60m -run '$(SLOW_TESTS)' ./suite ./upstream

test-4.1: export CASSANDRA_VERSION := 4.1.10
test-4.1: need-race need-cassandra need-tools ## Run the tests on Cassandra 4.1 (needs JDK 11 or micromamba)
	$(INTEGRATION_TEST) -timeout 60m ./suite

unit: need-race ## Run the unit tests only
	go test -race -timeout 20m ./...
	go -C telemetry test -race ./...
	go test -run 'AllocationsPerCall|FiftyOutages' ./session # at a size, and with pools, that -race rules out
	go test -run '^TestSeeds$$' ./internal/simulator -seeds.sample # -race would make it ten times slower
	go -C migrate test -race ./...
	go -C examples test -race ./...
	go -C cmd/cqlguard test -race ./...

FROM := 1
COUNT := 200
simulate: ## Compare cqlguard with plain gocql in the worlds of FROM=1 COUNT=200, or replay SEED=n
	@cd internal/simulator && go test -run '^TestSeeds$$' -timeout 0 $(if $(SEED),-seeds.from $(SEED) -seeds.count 1 -seeds.replay,-seeds.from $(FROM) -seeds.count $(COUNT))

check-install: ## Install the modules from outside the checkout, as the docs say to
	scripts/check-install-modules
	scripts/check-install-command

soak: need-race need-cassandra need-tools ## Run the tests on real Cassandra at full length
	CQLGUARD_SOAK=1 $(INTEGRATION_TEST) -timeout 6h ./...

demo: need-cassandra ## Run one program under both imports on a failing cluster
	@scripts/install haproxy
	go -C integration run ./cmd/demo

migrate-demo: need-cassandra ## Move a shop from MariaDB to Cassandra under load
	@scripts/install mariadb
	go -C integration run ./cmd/migratedemo

login: need-cassandra ## Run the login example on a real cluster, and print what to try
	go -C integration build -o "$(CURDIR)/bin/run-login" ./cmd/login
	@cd integration && exec ../bin/run-login # go run would call Ctrl-C a failure

alerts: need-cassandra ## Test the alert rules and the dashboard's queries on a real Prometheus
	@scripts/install prometheus
	go -C integration run ./cmd/alerts

bench: need-cassandra ## Measure speed and cost beside gocql, on a fake and on real Cassandra
	@mkdir -p bin
	go -C integration run ./cmd/bench -samples "$(CURDIR)/bin/bench.txt"
	go run golang.org/x/perf/cmd/benchstat@$(BENCHSTAT_VERSION) -table /on -row /work -col /client bin/bench.txt > bin/benchstat.txt
	@echo "Every client's figures, with their spread, are in bin/benchstat.txt"

drill: need-cassandra ## Measure cqlguard and gocql through each fault, on two DCs
	go -C integration run ./cmd/drill -out "$(CURDIR)/bin"

drill-docs: ## Put the last drill's table and picture in docs/
	cp bin/drill.svg docs/drill.svg
	sed -i -e '/^<!-- drill -->$$/r bin/drill.md' -e '/^<!-- drill -->$$/,/^<!-- end -->$$/{/^<!--/!d}' docs/drill.md

regions: need-cassandra ## Lose two DCs of three, on 15 nodes (needs 12 GiB)
	go -C integration test -tags regions -count=1 -v -timeout 30m ./regions

tck: need-cassandra ## Run the LRA TCK, Narayana's client and Camel against lra-coordinator
	go -C integration run ./cmd/tck

bench-lra: need-cassandra ## Measure lra-coordinator beside Narayana, and after 100,000 actions
	go -C integration run ./cmd/lrabench

bench-migrate: need-cassandra ## Measure a move from MySQL: its rate, lag, memory and cut-over
	@scripts/install mariadb
	go -C integration run ./cmd/movebench

lint: ## Run go vet and golangci-lint on every module
	@set -e; linter=golangci-lint; \
	if [ "$$($$linter version --short 2>/dev/null)" != $(GOLANGCI_LINT_VERSION) ]; then \
		linter="$(TOOLS)/golangci-lint"; \
		if [ ! -x "$$linter" ]; then \
			echo "Installing golangci-lint $(GOLANGCI_LINT_VERSION) into $(TOOLS)"; \
			GOBIN="$(TOOLS)" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(GOLANGCI_LINT_VERSION); \
		fi; \
	fi; \
	for module in $(MODULES); do \
		echo "Linting $$module"; \
		(cd $$module && go vet -tags regions ./... && "$$linter" run --allow-parallel-runners ./...); \
	done

check-released: need-race ## Build and test the first release's examples against this checkout
	scripts/check-released

check-api: ## Compare the exported API with its record in api/
	scripts/api check

record-api: ## Add new exported names to that record
	scripts/api record

cluster-up: need-cassandra ## Leave a cluster running: ORD on 127.0.1.1-3, DFW on 127.0.2.1-3
	@go -C integration run ./cmd/cluster up

cluster-down: ## Stop that cluster and remove its data
	@go -C integration run ./cmd/cluster down

# The race detector links through a C compiler.
need-race:
	@scripts/install cc

need-tools:
	@scripts/install haproxy chromium mariadb

need-cassandra:
	@[ "$$(uname -s)" = Linux ] || { echo "The test cluster needs Linux: use a VM or a container, or run 'make unit'." >&2; exit 1; }
	@scripts/install jdk maven
