package exec

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/cqlguard/cqlguard/cmd/cqlguard/internal/cli"
	"github.com/cqlguard/cqlguard/internal/cql"
)

// readLimit is one byte more than cql.Split takes, so that it refuses a longer file.
const readLimit = 16<<20 + 1

type script struct {
	name  string // of the file; empty for an argument
	text  string
	steps []cql.Step
}

func readScript(ctx context.Context, stdin io.Reader, file string, args []string) (s script, err error) {
	switch {
	case file == "" && len(args) == 1:
		if s.text = args[0]; strings.HasSuffix(strings.ToLower(s.text), ".cql") && len(strings.Fields(s.text)) == 1 {
			return s, cli.Usagef("the argument looks like a file's name: put -f before it")
		}
	case file == "" || len(args) > 0:
		return s, cli.Usagef("give either one statement, in quotes, or -f FILE")
	default:
		if s.name = file; file == "-" {
			s.name = "standard input"
		}
		if s.text, err = readFile(ctx, stdin, file); err != nil {
			return s, err
		}
	}
	if s.steps, err = cql.Split(s.text); err != nil {
		return s, cli.Usagef("nothing was run: %s%w", s.prefix(), err)
	}
	if len(s.steps) == 0 {
		return s, cli.Usagef("%sthere is no statement to run", s.prefix())
	}
	return s, nil
}

func (s script) prefix() string {
	if s.name == "" {
		return ""
	}
	return s.name + ": "
}

// readFile returns when ctx ends. A read from a terminal or a pipe cannot be stopped, so the
// goroutine then lasts until the process exits, which follows at once.
func readFile(ctx context.Context, stdin io.Reader, name string) (string, error) {
	var text string
	done := make(chan error, 1)
	go func() {
		var err error
		text, err = readText(stdin, name)
		done <- err
	}()
	select {
	case <-ctx.Done():
		return "", fmt.Errorf("nothing was run: %w", ctx.Err())
	case err := <-done:
		if failed, ok := errors.AsType[*fs.PathError](err); ok && strings.Contains(strings.ToUpper(name), "PASSWORD") {
			err = failed.Err // the name may be a statement in the wrong place
		}
		if err != nil {
			return "", cli.Usagef("%w: give -f a file of CQL", err)
		}
		return text, nil
	}
}

func readText(source io.Reader, name string) (string, error) {
	if name != "-" {
		file, err := os.Open(name)
		if err != nil {
			return "", err
		}
		defer file.Close()
		source = file
	}
	// Windows tools save UTF-16 with a byte-order mark.
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(source, unicode.BOMOverride(transform.Nop)), readLimit))
	return string(text), err
}

// definesKeyspace reports whether a statement creates or alters a keyspace.
func (s script) definesKeyspace() bool {
	return slices.ContainsFunc(s.steps, func(step cql.Step) bool {
		words, _ := cql.Scan(step.Text) // Split has read it already
		return len(words) > 1 && words[0].Is("CREATE", "ALTER") && words[1].Is("KEYSPACE", "SCHEMA")
	})
}

// stepsIn returns the steps with the keyspace written before the names that lack one.
func (s script) stepsIn(keyspace string) ([]cql.Step, error) {
	steps, err := cql.Split("USE " + cql.Quote(keyspace) + ";" + s.text) // on the first line, so that no line moves
	if err != nil {
		return nil, err
	}
	return steps[1:], nil
}
