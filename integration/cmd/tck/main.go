// Command tck runs programs that others wrote against lra-coordinator, on one
// Cassandra node: Narayana's Java client, a Camel saga and the MicroProfile LRA TCK.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/cqlguard/cqlguard/integration/internal/child"
	"github.com/cqlguard/cqlguard/integration/internal/cluster"
	"github.com/cqlguard/cqlguard/integration/internal/command"
	"github.com/cqlguard/cqlguard/integration/internal/coordinator"
	"github.com/cqlguard/cqlguard/integration/internal/maven"
)

const (
	project    = "tck"
	output     = project + "/target"
	runTimeout = 20 * time.Minute // the TCK waits for ever for an action that stays pending
)

func main() {
	only := flag.String("only", "", "run only `these`: clients, or tests of the TCK such as TckTests#timeLimit,TckRecoveryTests")
	url := flag.String("coordinator", "", "start nothing, and test the coordinator at this `URL`, which ends in /lra-coordinator")
	flag.Parse()

	command.Main("tck", func(ctx context.Context, out io.Writer) error {
		ctx, cancel := context.WithTimeout(ctx, runTimeout)
		defer cancel()
		if *url != "" {
			return check(ctx, out, *url, *only)
		}
		return withCoordinator(ctx, func(url string) error { return check(ctx, out, url, *only) })
	})
}

func check(ctx context.Context, out io.Writer, url, only string) error {
	switch only {
	case "":
		return errors.Join(checkClients(ctx, out, url), runKit(ctx, out, url, ""))
	case "clients":
		return checkClients(ctx, out, url)
	default:
		return runKit(ctx, out, url, only)
	}
}

// withCoordinator runs one for the length of use, and keeps its log.
func withCoordinator(ctx context.Context, use func(url string) error) error {
	program, err := coordinator.Build(ctx)
	if err != nil {
		return err
	}
	defer program.Close()
	c, err := cluster.Start(ctx, cluster.Options{DCs: []cluster.DC{{Name: "ORD", Nodes: 1}}})
	if err != nil {
		return err
	}
	defer c.Close()
	if err := c.CreateKeyspace(ctx, "tck", map[string]int{"ORD": 1}); err != nil {
		return err
	}
	member, err := program.Start(ctx, coordinator.Options{Cassandra: c.KeyspaceURL("tck")})
	if err != nil {
		return err
	}
	failures := use(member.URL())
	log, err := member.Stop(ctx)
	return errors.Join(failures, err, os.MkdirAll(output, 0o755), os.WriteFile(filepath.Join(output, "coordinator.log"), []byte(log), 0o644))
}

func checkClients(ctx context.Context, out io.Writer, url string) error {
	var failures []error
	for _, client := range []struct{ name, folder string }{{"Narayana's Java client", "narayana"}, {"A Camel saga", "camel"}} {
		verdict := "works"
		if err := checkClient(ctx, client.folder, url); err != nil {
			verdict, failures = "FAILS", append(failures, fmt.Errorf("%s: %w", client.name, err))
		}
		fmt.Fprintln(out, client.name, verdict)
	}
	return errors.Join(failures...)
}

func checkClient(ctx context.Context, folder, url string) error {
	ip, port, err := participantsAddr()
	if err != nil {
		return err
	}
	cmd, err := maven.Java(ctx, filepath.Join(project, "clients", folder, "Check.java"), url, ip, port)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	return maven.Run(ctx, cmd)
}

func participantsAddr() (ip, port string, err error) {
	addr, err := child.FreeAddr()
	if err != nil {
		return "", "", err
	}
	return net.SplitHostPort(addr)
}
