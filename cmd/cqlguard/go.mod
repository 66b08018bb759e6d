module github.com/cqlguard/cqlguard/cmd/cqlguard

go 1.26.0

require (
	github.com/cqlguard/cqlguard v0.0.0-00010101000000-000000000000
	github.com/gocql/gocql v1.7.0
	github.com/jedib0t/go-pretty/v6 v6.9.6
	github.com/spf13/cobra v1.10.2
	github.com/spf13/pflag v1.0.9
	go.uber.org/goleak v1.3.0
	go.uber.org/zap v1.28.0
	golang.org/x/text v0.45.0
	gopkg.in/inf.v0 v0.9.1
)

require (
	github.com/cenkalti/backoff/v4 v4.3.0 // indirect
	github.com/davecgh/go-spew v1.1.2-0.20180830191138-d8f796af33cc // indirect
	github.com/golang/snappy v0.0.4 // indirect
	github.com/hailocab/go-hostpool v0.0.0-20160125115350-e80d13ce29ed // indirect
	github.com/inconshreveable/mousetrap v1.1.0 // indirect
	github.com/mattn/go-runewidth v0.0.16 // indirect
	github.com/pmezard/go-difflib v1.0.1-0.20181226105442-5d4384ee4fb2 // indirect
	github.com/rivo/uniseg v0.4.7 // indirect
	github.com/sony/gobreaker v1.0.0 // indirect
	github.com/stretchr/testify v1.11.1 // indirect
	go.uber.org/multierr v1.10.0 // indirect
	golang.org/x/sys v0.51.0 // indirect
)

// The command uses the internal packages of the library beside it.
replace github.com/cqlguard/cqlguard => ../../
