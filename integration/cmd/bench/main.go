// Command bench measures cqlguard, with every protection on and a health monitor
// attached, beside two gocql drivers at their best.
//
// It writes each sample in the format of Go's benchmarks, for benchstat, and
// prints cqlguard's ratios to the best peer of each workload.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"regexp"
	"runtime/pprof"
	"slices"
	"time"

	"github.com/cqlguard/cqlguard/integration/internal/command"
)

type options struct {
	only    *regexp.Regexp
	rounds  int
	length  time.Duration
	samples io.Writer
}

func main() {
	serveIfFake()
	only := flag.String("only", "", "run only the workloads that match this `regexp`, such as fake/plain/read/64")
	rounds := flag.Int("rounds", 6, "samples of each client and workload")
	length := flag.Duration("length", 300*time.Millisecond, "of one sample")
	samples := flag.String("samples", os.DevNull, "write the samples to this `file`")
	profile := flag.String("cpuprofile", "", "write a profile, tagged by client, to this `file`")
	flag.Parse()

	command.Main("bench", func(ctx context.Context, out io.Writer) error {
		pattern, err := regexp.Compile(*only)
		if err != nil {
			return fmt.Errorf("-only: %w", err)
		}
		if *rounds < 1 || *length <= 0 {
			return errors.New("-rounds and -length must be positive")
		}
		file, err := os.Create(*samples)
		if err != nil {
			return err
		}
		defer file.Close()
		if *profile != "" {
			file, err := os.Create(*profile)
			if err != nil {
				return err
			}
			defer file.Close()
			if err := pprof.StartCPUProfile(file); err != nil {
				return err
			}
			defer pprof.StopCPUProfile()
		}
		return run(ctx, out, options{pattern, *rounds, *length, file})
	})
}

func run(ctx context.Context, out io.Writer, o options) error {
	printHeader(out)
	ran := false
	for _, server := range servers() {
		chosen := slices.DeleteFunc(append(workloads(), bulkWorkloads()...), func(w workload) bool {
			return !w.runsOn(server) || !o.only.MatchString(server.String()+"/"+w.String())
		})
		if len(chosen) == 0 {
			continue
		}
		ran = true
		if err := compareOn(ctx, out, o, server, chosen); err != nil {
			return fmt.Errorf("%s: %w", server, err)
		}
	}
	if !ran {
		return fmt.Errorf("no workload matches %q: their names are like fake/tls/write/1024 and real/plain/scan/1", o.only)
	}
	return nil
}

func compareOn(ctx context.Context, out io.Writer, o options, s server, chosen []workload) error {
	e, stop, err := s.start(ctx)
	if err != nil {
		return err
	}
	defer stop()
	clients, err := connectAll(ctx, e)
	for _, c := range clients {
		defer c.close()
	}
	if err != nil {
		return err
	}
	if s.real {
		if err := fill(ctx, clients[0]); err != nil {
			return err
		}
	}
	for _, w := range chosen {
		clients := slices.DeleteFunc(slices.Clone(clients), func(c *client) bool { return !w.suits(s, c) })
		results, err := compare(ctx, o, s, w, clients)
		if err != nil {
			return fmt.Errorf("%s: %w", w, err)
		}
		firstPeer := slices.IndexFunc(clients, func(c *client) bool { return !c.ours })
		for _, ours := range results[:firstPeer] {
			printRow(out, s, w, ours, results[firstPeer:])
		}
	}
	return nil
}

// compare samples the clients in turn, and starts each round from another, so that
// none gains from a drift in the machine's speed. The first round only warms up.
func compare(ctx context.Context, o options, s server, w workload, clients []*client) ([]result, error) {
	results := make([]result, len(clients))
	for round := range o.rounds + 1 {
		for turn := range clients {
			i := (round + turn) % len(clients)
			taken, err := warmAndMeasure(ctx, clients[i], w, o.length)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", clients[i].name, err)
			}
			if round > 0 {
				results[i] = result{clients[i].name, append(results[i].samples, taken)}
				taken.write(o.samples, s, w, clients[i].name)
			}
		}
	}
	return results, nil
}
