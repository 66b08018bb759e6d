// Command cluster leaves a two-DC Cassandra cluster running for other programs.
//
//	cluster up    start it in the background and return when it is ready
//	cluster down  stop it and remove its data
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"

	"github.com/cqlguard/cqlguard/integration/internal/cluster"
)

// stopSocket is an abstract Unix socket of the background process. Connecting
// asks it to stop. Unlike a pid file, it cannot outlive its owner.
const stopSocket = "@cqlguard-cluster-stop"

const summary = `Cassandra is running on port 9042, until "make cluster-down":
  ORD  127.0.1.1 127.0.1.2 127.0.1.3
  DFW  127.0.2.1 127.0.2.2 127.0.2.3
Keyspace "demo" has 3 replicas in each.`

func main() {
	if err := run(strings.Join(os.Args[1:], " ")); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(command string) error {
	switch command {
	case "up":
		return up()
	case "down":
		return down()
	case "serve":
		return serve()
	}
	return errors.New("usage: cluster up|down")
}

// up runs serve in the background and relays its output until it is ready.
func up() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	self, err := os.Executable()
	if err != nil {
		return err
	}
	server := exec.Command(self, "serve")
	server.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	progress, progressErr := server.StderrPipe()
	verdict, verdictErr := server.StdoutPipe()
	if err := errors.Join(progressErr, verdictErr); err != nil {
		return err
	}
	if err := server.Start(); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = server.Process.Signal(syscall.SIGTERM) })()

	if _, err := io.Copy(os.Stderr, progress); err != nil {
		return err
	}
	if n, err := io.Copy(os.Stdout, verdict); n > 0 || err != nil {
		return err
	}
	return fmt.Errorf("the cluster did not start: %w", server.Wait())
}

// serve owns the cluster and its proxies. It writes progress and errors to
// standard error, the summary to standard output, and closes both once ready.
func serve() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	listener, err := net.Listen("unix", stopSocket)
	if errors.Is(err, syscall.EADDRINUSE) {
		return cluster.ErrBusy
	} else if err != nil {
		return err
	}
	// The connection stays open until serve returns, which is how down
	// knows that the cluster is gone.
	requester := make(chan net.Conn, 1)
	go func() {
		conn, _ := listener.Accept() // on failure nobody could stop the cluster, so stop now
		requester <- conn
		stop()
	}()
	defer func() {
		listener.Close()
		if conn := <-requester; conn != nil {
			conn.Close()
		}
	}()

	c, err := cluster.Start(ctx, cluster.Options{DCs: []cluster.DC{{Name: "ORD", Nodes: 3}, {Name: "DFW", Nodes: 3}}})
	if err != nil {
		return err
	}
	if err := c.CreateKeyspace(ctx, "demo", map[string]int{"ORD": 3, "DFW": 3}); err != nil {
		return errors.Join(err, c.Close())
	}
	fmt.Println(summary)
	if err := detachOutput(); err != nil {
		return errors.Join(err, c.Close())
	}
	<-ctx.Done()
	return c.Close()
}

func detachOutput() error {
	null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer null.Close()
	return errors.Join(syscall.Dup3(int(null.Fd()), syscall.Stdout, 0), syscall.Dup3(int(null.Fd()), syscall.Stderr, 0))
}

// down stops only what up started. A test's cluster is left to its test.
func down() error {
	outcome := "No cluster is running."
	if conn, err := net.Dial("unix", stopSocket); err == nil {
		defer conn.Close()
		if _, err := io.Copy(io.Discard, conn); err != nil {
			return err
		}
		outcome = "The cluster is stopped and its data removed."
	}
	err := cluster.Sweep()
	if errors.Is(err, cluster.ErrBusy) {
		return fmt.Errorf("%w\nThis one was not started by `make cluster-up`: it ends with that process", err)
	} else if err != nil {
		return err
	}
	fmt.Println(outcome)
	return nil
}
