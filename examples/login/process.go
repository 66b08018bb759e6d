package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	"go.uber.org/zap"

	"github.com/cqlguard/cqlguard/health"
	"github.com/cqlguard/cqlguard/session"
)

const (
	readTimeout = 5 * time.Second
	// shutdownTimeout lets the slowest request be read, handled and answered.
	shutdownTimeout = readTimeout + requestTimeout + time.Second
)

// process decides when to take connections, and when to stop.
type process struct {
	cfg     config
	log     *zap.Logger
	session *session.Session
	monitor *health.Monitor
}

// run returns once ctx has ended and the last request is answered.
func (p process) run(ctx context.Context, public, admin http.Handler) error {
	publicServer, adminServer := p.newServer(public), p.newServer(admin)
	defer adminServer.Close()
	defer publicServer.Close()
	failed := make(chan error, 2)

	adminListener, err := net.Listen("tcp", p.cfg.admin)
	if err != nil {
		return fmt.Errorf("-admin must be a free address, and another for each process: %w", err)
	}
	go func() { failed <- adminServer.Serve(adminListener) }()

	// Until it has connected, it would fail requests that ready siblings can serve.
	for p.session.Stats().Err != nil && p.monitor.Verdict().Ready() {
		select {
		case <-time.After(50 * time.Millisecond):
		case <-ctx.Done():
			return nil
		}
	}
	var listening net.ListenConfig
	if p.cfg.group != "" {
		listening.Control = sharePort
	}
	publicListener, err := listening.Listen(ctx, "tcp", p.cfg.listen)
	if err != nil {
		return fmt.Errorf("-listen must be a free address, or one whose every process has -group: %w", err)
	}
	go func() { failed <- publicServer.Serve(publicListener) }()
	p.log.Info("listening", zap.Stringer("api", publicListener.Addr()), zap.Stringer("admin", adminListener.Addr()))

	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	p.monitor.Drain()
	time.Sleep(p.cfg.drain) // the balancer sends users here until it notices
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
	defer cancel()
	return publicServer.Shutdown(ctx)
}

func (p process) newServer(handler http.Handler) *http.Server {
	return &http.Server{
		Handler: handler, ErrorLog: zap.NewStdLog(p.log), MaxHeaderBytes: 16 << 10,
		ReadTimeout: readTimeout, WriteTimeout: shutdownTimeout, IdleTimeout: 2 * time.Minute,
	}
}
