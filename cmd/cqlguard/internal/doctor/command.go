// Package doctor is the subcommand that says why an application cannot talk to Cassandra,
// and what will go wrong next.
//
// It has three stages. survey examines each node on a connection of its own, since a session
// may be the very thing that cannot be opened. The judge functions turn what was seen into
// findings. Then the keyspace is tried with real reads, and audited.
package doctor

import (
	"context"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/cqlguard/cqlguard/cmd/cqlguard/internal/cli"
	"github.com/cqlguard/cqlguard/session"
)

// The whole must end within 15 s. What is left over is for starting, closing and printing.
const (
	totalTimeout  = 13 * time.Second
	surveyTimeout = 9 * time.Second // a slow contact point, and then a silent peer
	answerTimeout = 4 * time.Second // of a resolver, or of a node that is dialled
	probeTimeout  = 3500 * time.Millisecond
)

// Command returns cqlguard doctor.
func Command(env *cli.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Find out why an application cannot use Cassandra, and what will fail next",
		Long: `Doctor finds out why an application cannot use Cassandra, and what will fail next.
Run it where the application runs, with the application's URL.

It checks each node's address, TLS, login, round trip, version, clock and schema. Then it
checks the keyspace's replicas, quorum and tombstones. It changes nothing, and ends within 15 s.
It exits 1 if it finds a fault. Warnings and notes alone exit 0.`,
		Example: `  cqlguard doctor
  cqlguard doctor --cassandra 'cassandra://db1/app?dc=ORD&failover=DFW'
  cqlguard doctor --json | jq '.findings[] | select(.severity == "fault")'`,
		Args: cli.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
	}
	cassandra := env.CassandraFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cfg, err := cassandra.Config()
		if err != nil {
			return err
		}
		r, err := diagnose(cmd.Context(), cfg)
		if err != nil {
			return err
		}
		if err := r.print(env); err != nil || r.OK {
			return err
		}
		return cli.ErrFound
	}
	return cmd
}

func diagnose(parent context.Context, cfg session.Config) (*Report, error) {
	ctx, cancel := context.WithTimeout(parent, totalTimeout)
	defer cancel()
	s, err := runSurvey(ctx, cfg)
	if err != nil {
		return nil, err
	}
	defer s.close()

	r := &Report{Nodes: []Node{}, Findings: []Finding{}}
	r.judgeNodes(s)
	if s.cluster != nil {
		var (
			auditing sync.WaitGroup
			audited  audit
		)
		auditing.Go(func() { audited = runAudit(ctx, cfg) })
		r.judgeSettings(s)
		r.judgeKeyspace(ctx, s)
		auditing.Wait()
		r.judgeAudit(audited)
	}
	r.conclude()
	return r, parent.Err() // after Ctrl-C, every node would look silent
}
