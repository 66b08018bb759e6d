package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"strconv"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/cqlguard/cqlguard/health"
	"github.com/cqlguard/cqlguard/lra"
	"github.com/cqlguard/cqlguard/session"
)

func serve(ctx context.Context, s *session.Session, o options) error {
	listener, err := net.Listen("tcp", o.listen)
	if err != nil {
		return fmt.Errorf("-listen: %w", err)
	}
	defer listener.Close()
	o.lra.Group = cmp.Or(o.lra.Group, "default")
	address, logger := listener.Addr().(*net.TCPAddr), o.lra.Logger
	if o.lra.MemberURL == "" {
		if o.lra.MemberURL, err = ownURL(address, o.tls != nil); err != nil {
			return fmt.Errorf("set -member-url: %w", err)
		}
	}

	monitor, err := health.New(s, health.Config{Logger: logger})
	if err != nil {
		return err
	}
	defer monitor.Close()
	coordinator, err := lra.New(ctx, s, o.lra)
	if err != nil {
		return err
	}
	defer coordinator.Close()

	mux := http.NewServeMux()
	mux.Handle("/", coordinator)
	mux.Handle("/livez", monitor.Live())
	mux.Handle("/readyz", monitor.Ready())
	mux.Handle("/status", status(o.lra.Group, coordinator.Stats))
	mux.Handle("/metrics", metrics(o.lra.Group, coordinator.Stats))
	if o.tls != nil {
		listener = tls.NewListener(listener, o.tls)
	}
	// A balancer that only opens a connection fails a TLS handshake at every check.
	sampled := logger.WithOptions(zap.WrapCore(func(core zapcore.Core) zapcore.Core { return zapcore.NewSamplerWithOptions(core, time.Minute, 4, 0) }))
	server := &http.Server{
		Handler: mux, ErrorLog: log.New(errorLog{sampled}, "", 0), MaxHeaderBytes: 64 << 10,
		ReadTimeout: 15 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute,
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	logger.Info("serving", zap.Stringer("address", address), zap.String("group", o.lra.Group))
	o.warn(address)

	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	monitor.Drain()
	time.Sleep(o.drain)
	coordinator.Close()
	// Every request has its answer by now. What is left is clients that have connected and not spoken.
	closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), 500*time.Millisecond)
	defer cancel()
	_ = server.Shutdown(closing)
	return server.Close()
}

// errorLog gives all of the server's complaints one message, so that they are sampled together.
type errorLog struct{ *zap.Logger }

func (l errorLog) Write(line []byte) (int, error) {
	l.Warn("a connection failed", zap.ByteString("error", bytes.TrimSpace(line)))
	return len(line), nil
}

func ownURL(address *net.TCPAddr, secure bool) (url string, err error) {
	scheme, host := "http://", address.IP.String()
	if secure {
		scheme = "https://"
	}
	if address.IP.IsUnspecified() {
		host, err = os.Hostname()
	}
	return scheme + net.JoinHostPort(host, strconv.Itoa(address.Port)), err
}

func (o options) warn(address *net.TCPAddr) {
	if len(o.lra.AllowCallbacks) == 0 {
		o.lra.Logger.Warn("no participant can join: set -allow-callbacks")
	}
	if o.lra.Authorize == nil && !address.IP.IsLoopback() {
		o.lra.Logger.Warn("whoever reaches this address can list and end every action: set LRA_OPERATOR_TOKEN")
	}
}
