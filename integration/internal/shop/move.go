package shop

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/cqlguard/cqlguard/integration/internal/child"
	"github.com/cqlguard/cqlguard/integration/internal/traffic"
)

const (
	planFile = "plan.yaml"
	// writesPerPhase is the least that the shoppers do between two steps.
	writesPerPhase = 40
)

// Prepare takes the move as far as it can go back from: Cassandra serves the reads, and MySQL takes the writes.
func (s *Site) Prepare(ctx context.Context) error {
	for _, step := range []func(context.Context) error{s.createIDs, s.plan, s.startSync, s.verify, s.shadow} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return s.Run(ctx, "reads", "cassandra")
}

// CutOver ends the move, and sync with it.
func (s *Site) CutOver(ctx context.Context) error {
	if err := s.Run(ctx, "cutover"); err != nil {
		return err
	}
	select {
	case <-s.sync.Exited():
	case <-ctx.Done():
		return fmt.Errorf("sync did not end at the cut-over: %w", ctx.Err())
	}
	if err := s.sync.Wait(); err != nil {
		return fmt.Errorf("sync: %w", err)
	}
	return s.load.advance(ctx, 2*writesPerPhase)
}

// Run runs a subcommand of cqlguard mysql on the plan, and then gives the shoppers time to meet what it did.
func (s *Site) Run(ctx context.Context, args ...string) error {
	fmt.Fprintf(s.out, "\n$ cqlguard mysql %s %s\n", strings.Join(args, " "), planFile)
	if err := s.command(ctx, "cqlguard", append(append([]string{"mysql"}, args...), planFile)...).Run(); err != nil {
		return fmt.Errorf("cqlguard mysql %s: %w", args[0], err)
	}
	if err := s.load.advance(ctx, writesPerPhase); err != nil {
		return err
	}
	c := s.load.snapshot()
	fmt.Fprintf(s.out, "shop: %d writes so far, %d failed, %d not seen by the next read\n", c.Writes, c.FailedWrites, c.StaleReads)
	return nil
}

func (s *Site) createIDs(ctx context.Context) error {
	fmt.Fprintln(s.out, "\n$ cqlguard exec -f ids.cql")
	return s.command(ctx, "cqlguard", "exec", "-f", filepath.Join(s.cfg.Programs.source, "ids.cql")).Run()
}

func (s *Site) plan(ctx context.Context) error {
	fmt.Fprintf(s.out, "\n$ cqlguard mysql plan > %s\n", planFile)
	text, err := s.output(ctx, "plan")
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(s.cfg.Programs.dir, planFile), text, 0o600)
}

func (s *Site) output(ctx context.Context, args ...string) ([]byte, error) {
	cmd := s.command(ctx, "cqlguard", append([]string{"mysql"}, args...)...)
	cmd.Stdout = nil
	text, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("cqlguard mysql %s: %w", args[0], err)
	}
	return text, nil
}

// startSync returns when the copy has finished.
func (s *Site) startSync(ctx context.Context) (err error) {
	fmt.Fprintf(s.out, "\n$ cqlguard mysql sync %s &\n", planFile)
	if s.sync, err = child.Spawn(s.command(context.WithoutCancel(ctx), "cqlguard", "mysql", "sync", planFile)); err != nil {
		return err
	}
	s.processes = append(s.processes, s.sync)
	for s.sync.Alive() {
		if err := traffic.Sleep(ctx, 500*time.Millisecond); err != nil {
			return err
		}
		var status struct{ Phase string }
		text, err := s.output(ctx, "status", "--json", planFile)
		if err == nil {
			err = json.Unmarshal(text, &status)
		}
		if err != nil || status.Phase == "following" {
			return err
		}
	}
	return errors.New("sync ended before its copy did, and its log is above")
}

func (s *Site) verify(ctx context.Context) error { return s.Run(ctx, "verify") }

// shadow goes on until each process has compared some reads.
func (s *Site) shadow(ctx context.Context) error {
	const enough = 20
	if err := s.Run(ctx, "reads", "shadow"); err != nil {
		return err
	}
	for i := 0; i < len(s.Clients); {
		c, err := s.Clients[i].Comparisons(ctx)
		switch {
		case err != nil:
		case c.Mismatched > 0:
			err = fmt.Errorf("%d reads differed between the databases, the last in %s", c.Mismatched, c.LastMismatch)
		case c.Matched < enough:
			err = s.load.advance(ctx, enough)
		default:
			i++
			fmt.Fprintf(s.out, "shop: process %d compared its reads: %d matched, %d mismatched, %d undecided, %d skipped\n",
				i, c.Matched, c.Mismatched, c.Undecided, c.Skipped)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
