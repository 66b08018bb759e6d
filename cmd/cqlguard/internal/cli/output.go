package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/jedib0t/go-pretty/v6/table"
	"github.com/jedib0t/go-pretty/v6/text"
)

const paragraphWidth = 100

// PrintJSON writes v as the command's one JSON document.
func (e *Env) PrintJSON(v any) error {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(v); err != nil {
		return err
	}
	return e.StreamJSON(encoded.Bytes())
}

// StreamJSON writes the next part of a document that is too large to hold.
func (e *Env) StreamJSON(part []byte) error {
	e.wroteJSON = true
	_, err := e.Stdout.Write(safeJSON(part))
	return err
}

// Table writes rows under a header. Every cell is made [Safe].
func Table(w io.Writer, header []string, rows [][]string) error {
	t := table.NewWriter()
	t.Style().Format.Header = text.FormatDefault // the case of a column's name matters
	t.Style().Options.DrawBorder = false
	t.SuppressTrailingSpaces()
	t.AppendHeader(safeRow(header))
	for _, row := range rows {
		t.AppendRow(safeRow(row))
	}
	_, err := fmt.Fprintln(w, t.Render())
	return err
}

func safeRow(cells []string) table.Row {
	row := make(table.Row, len(cells))
	for i, cell := range cells {
		row[i] = Safe(cell)
	}
	return row
}

// Finding writes a heading, and under it what is wrong and what to do. All three are made [Safe].
func Finding(w io.Writer, heading, problem, cure string) error {
	_, err := fmt.Fprintf(w, "%s\n%s%s\n", Safe(heading), paragraph(problem), paragraph("What to do: "+cure))
	return err
}

func paragraph(words string) string {
	var b strings.Builder
	for line := range strings.Lines(text.WrapSoft(Safe(words), paragraphWidth)) {
		b.WriteString("  " + strings.TrimSpace(line) + "\n")
	}
	return b.String()
}
