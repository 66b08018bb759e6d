// Package cli holds what the subcommands share: exit codes, output that is safe for a
// terminal, and the way to the cluster.
package cli

import (
	"io"

	"github.com/cqlguard/cqlguard/session"
)

// Env is the world of one run of the command.
type Env struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	Getenv         func(string) string
	// Dialer and Resolver are nil for the real network.
	Dialer   session.Dialer
	Resolver session.Resolver

	// JSON is the --json flag.
	JSON bool

	wroteJSON bool // so an error must not add a second document
}
