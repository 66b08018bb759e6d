package exec

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cqlguard/cqlguard/cmd/cqlguard/internal/cli"
	"github.com/cqlguard/cqlguard/cmd/cqlguard/internal/value"
)

// A table must be held whole to align it, so a long result is printed as several.
const (
	blockRows  = 1000
	blockBytes = 1 << 20 // with the padding
)

type tablePrinter struct {
	env        *cli.Env
	statements int
	printed    bool // some statement had a result

	// Of the current statement.
	line, rows int
	names      []string
	definition int // the column in which DESCRIBE gives a statement, or -1
	block      [][]string
	widest     int // row of the block
}

func (p *tablePrinter) begin(line int, names, _ []string) error {
	p.line, p.rows, p.names, p.definition = line, 0, names, -1
	if slices.Equal(names, []string{"keyspace_name", "type", "name", "create_statement"}) {
		p.definition = len(names) - 1
	}
	p.statements++
	if len(names) == 0 {
		return nil
	}
	if !p.printed {
		p.printed = true
		return nil
	}
	_, err := fmt.Fprintln(p.env.Stdout)
	return err
}

func (p *tablePrinter) row(cells []value.Value) error {
	if p.rows++; p.definition >= 0 {
		return p.printDefinition(cells[p.definition].String())
	}
	row, size := make([]string, len(cells)), 0
	for i, cell := range cells {
		row[i] = cell.String()
		size += len(row[i])
	}
	if n := len(p.block); n == blockRows || n*max(p.widest, size) > blockBytes {
		if err := p.flush("\n"); err != nil {
			return err
		}
	}
	p.block, p.widest = append(p.block, row), max(p.widest, size)
	return nil
}

// printDefinition keeps the lines of a statement, so that the output is a script.
func (p *tablePrinter) printDefinition(statement string) error {
	lines := strings.Split(statement, "\n")
	for i := range lines {
		lines[i] = cli.Safe(lines[i])
	}
	_, err := fmt.Fprint(p.env.Stdout, strings.Join(lines, "\n"), "\n\n")
	return err
}

func (p *tablePrinter) flush(after string) error {
	block := p.block
	p.block, p.widest = nil, 0
	if err := cli.Table(p.env.Stdout, p.names, block); err != nil {
		return err
	}
	_, err := fmt.Fprint(p.env.Stdout, after)
	return err
}

func (p *tablePrinter) end(warnings []string, complete bool) error {
	for _, w := range warnings {
		fmt.Fprintf(p.env.Stderr, "warning: line %d: %s\n", p.line, cli.Safe(w))
	}
	if len(p.names) == 0 || p.definition >= 0 {
		return nil
	}
	count := cli.Count(p.rows, "row")
	if !complete {
		count += ", cut short"
	}
	return p.flush("(" + count + ")\n")
}

func (p *tablePrinter) finish(failure error) (err error) {
	if failure == nil && !p.printed {
		_, err = fmt.Fprintf(p.env.Stdout, "Ran %s.\n", cli.Count(p.statements, "statement"))
	}
	return err
}
