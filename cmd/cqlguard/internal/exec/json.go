package exec

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/cqlguard/cqlguard/cmd/cqlguard/internal/cli"
	"github.com/cqlguard/cqlguard/cmd/cqlguard/internal/value"
)

// jsonPrinter writes one document, a row at a time. It is whole even after an error.
type jsonPrinter struct {
	env           *cli.Env
	results, rows int
	names         []string
}

type column struct {
	Name string `json:"name"`
	Type string `json:"type"`
}

type failure struct {
	cli.Failure
	Line           int  `json:"line,omitempty"`
	OutcomeUnknown bool `json:"outcome_unknown"`
}

func (p *jsonPrinter) begin(line int, names, types []string) error {
	columns := make([]column, len(names))
	for i := range names {
		columns[i] = column{names[i], types[i]}
	}
	before := ","
	if p.results++; p.results == 1 {
		before = `{"results":[`
	}
	p.names, p.rows = names, 0
	return write(p.env, fmt.Sprintf("%s\n"+`{"line":%d,"columns":`, before, line), columns, `,"rows":[`)
}

func (p *jsonPrinter) row(cells []value.Value) error {
	before := ",\n"
	if p.rows++; p.rows == 1 {
		before = "\n"
	}
	return p.env.StreamJSON(value.Row(p.names, cells).AppendJSON([]byte(before)))
}

func (p *jsonPrinter) end(warnings []string, _ bool) error {
	return write(p.env, `],"warnings":`, warnings, "}")
}

func (p *jsonPrinter) finish(err error) error {
	before := "\n]"
	if p.results == 0 {
		before = `{"results":[]`
	}
	if err == nil {
		return p.env.StreamJSON([]byte(before + "}\n"))
	}
	f := failure{Failure: cli.Failure{Message: cli.Explain(err)}}
	if step, ok := errors.AsType[*stepError](err); ok {
		f.Line, f.OutcomeUnknown = step.line, step.unknown
	}
	return write(p.env, before+`,"error":`, f, "}\n")
}

func write[T []column | []string | failure](env *cli.Env, before string, v T, after string) error {
	encoded, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return env.StreamJSON([]byte(before + string(encoded) + after))
}
