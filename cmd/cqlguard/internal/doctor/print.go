package doctor

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cqlguard/cqlguard/cmd/cqlguard/internal/cli"
)

func (r *Report) print(env *cli.Env) error {
	if env.JSON {
		return env.PrintJSON(r)
	}
	var out bytes.Buffer
	err := errors.Join(r.printNodes(&out), r.printKeyspace(&out))
	for _, f := range r.Findings {
		heading := fmt.Sprintf("%s %s: %s", strings.ToUpper(string(f.Severity)), f.Check, strings.Join(f.Subjects, ", "))
		err = errors.Join(err, cli.Finding(&out, heading, f.Problem, f.Cure))
	}
	fmt.Fprintf(&out, "%s, %s, %s.\n", cli.Count(r.count(Fault), "fault"), cli.Count(r.count(Warning), "warning"), cli.Count(r.count(Note), "note"))
	_, failed := out.WriteTo(env.Stdout)
	return errors.Join(err, failed)
}

func (r *Report) printNodes(w io.Writer) error {
	if r.Cluster != "" {
		fmt.Fprintf(w, "Cluster %s\n", cli.Safe(r.Cluster))
	}
	header := []string{"node", "dc", "rack", "state", "version", "round trip", "clock", "schema"}
	if slices.ContainsFunc(r.Nodes, func(n Node) bool { return n.CertificateExpires != nil }) {
		header = append(header, "certificate until")
	}
	var rows [][]string
	for _, n := range r.Nodes {
		address, expires := n.Address, ""
		if !n.Member {
			address += " (contact point)"
		}
		if n.CertificateExpires != nil {
			expires = n.CertificateExpires.Format(time.DateOnly)
		}
		row := []string{address, n.DC, n.Rack, n.State, n.Version,
			optional("%.1f ms", millis(n.RoundTripSeconds)), optional("%+.0f ms", millis(n.ClockSkewSeconds)), shortSchema(n.Schema), expires}
		rows = append(rows, row[:len(header)])
	}
	defer fmt.Fprintln(w)
	return cli.Table(w, header, rows)
}

func (r *Report) printKeyspace(w io.Writer) error {
	if r.Keyspace == nil {
		return nil
	}
	fmt.Fprintf(w, "Keyspace %s, %s\n", r.Keyspace.Name, cli.Safe(r.Keyspace.Replication))
	var rows [][]string
	for _, dc := range r.Keyspace.DCs {
		var racks []string
		for _, rack := range dc.Racks {
			racks = append(racks, cmp.Or(rack.Name, "unnamed")+": "+optional("%d on ", rack.Replicas)+cli.Count(rack.Nodes, "node"))
		}
		canLose := ""
		if dc.CanLose != nil {
			canLose = cli.Count(*dc.CanLose, "more node")
		}
		rows = append(rows, []string{dc.Name, dc.Use, strconv.Itoa(dc.Replicas), strings.Join(racks, ", "), dc.Quorum, canLose})
	}
	defer fmt.Fprintln(w)
	return cli.Table(w, []string{"dc", "use", "replicas", "by rack", "quorum", "can lose"}, rows)
}

func optional[T int | float64](format string, n *T) string {
	if n == nil {
		return ""
	}
	return fmt.Sprintf(format, *n)
}

func millis(seconds *float64) *float64 {
	if seconds == nil {
		return nil
	}
	return new(*seconds * 1000)
}

func shortSchema(version string) string { return version[:min(len(version), 8)] }
