package mysql

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/cqlguard/cqlguard/cmd/cqlguard/internal/cli"
	"github.com/cqlguard/cqlguard/migrate/move"
	"github.com/cqlguard/cqlguard/session"
)

func (d *databases) syncCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sync PLAN",
		Short: "Copy the tables, and follow their changes until the cut-over",
		Long: `Sync creates the plan's tables in Cassandra, copies the rows, and follows MySQL's binary log.

Leave it running: it exits 0 at the cut-over. It waits out a failure of either database. If it is
stopped or killed, run it again and it goes on where it was. Progress goes to standard error.`,
		Example: "  cqlguard mysql sync plan.yaml --metrics-listen 127.0.0.1:9180",
	}
	listen := cmd.Flags().String("metrics-listen", "", "serve Prometheus metrics at /metrics on this `address`")
	busy := cmd.Flags().Int("busy-threads", 32, "pause the copy while MySQL has more threads running")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if *busy < 1 {
			return cli.Usagef("--busy-threads must be at least 1")
		}
		return nil
	}
	return d.withCassandra(cmd, func(ctx context.Context, m *move.Move, s *session.Session) error {
		if *listen != "" {
			stop, err := serveMetrics(*listen, m)
			if err != nil {
				return cli.Usagef("--metrics-listen: %w", err)
			}
			defer stop()
		}
		progress := newProgress(d.env.Stderr)
		watching, stopWatching := context.WithCancel(ctx)
		var watcher sync.WaitGroup
		watcher.Go(func() { progress.watch(watching, m) })
		err := m.Sync(ctx, s, move.SyncConfig{BusyThreads: *busy, Logger: zap.New(messages{zap.InfoLevel, progress})})
		stopWatching()
		watcher.Wait()
		switch {
		case errors.Is(err, context.Canceled):
			return errors.New("run sync again to go on")
		case err != nil:
			return err
		default:
			return d.say("The cut-over has taken place, so there is nothing more to sync.", map[string]string{"phase": string(move.PhaseCutOver)})
		}
	})
}

func serveMetrics(address string, m *move.Move) (stop func(), err error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", metricsHandler(m))
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) })
	return func() { _ = server.Close(); serving.Wait() }, nil
}

// messages is a zapcore.Core that gives each entry to the user as a sentence.
type messages struct {
	zapcore.LevelEnabler
	to *progress
}

func (m messages) With([]zapcore.Field) zapcore.Core { return m }
func (messages) Sync() error                         { return nil }

func (m messages) Check(e zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	return checked.AddCore(e, m)
}

func (m messages) Write(e zapcore.Entry, fields []zapcore.Field) error {
	values := zapcore.NewMapObjectEncoder()
	for _, field := range fields {
		if field.AddTo(values); values.Fields[field.Key] != nil {
			e.Message += fmt.Sprintf(": %v", values.Fields[field.Key])
		}
	}
	m.to.print(cli.Explain(errors.New(e.Message)))
	return nil
}
