package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// The exit codes.
const (
	ExitWell  = 0
	ExitFault = 1
	ExitUsage = 2
)

// ErrFound ends a subcommand with ExitFault and no message, because its output says what it found.
var ErrFound = errors.New("a fault was found")

type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

// Usagef returns an error that ends the command with ExitUsage.
func Usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// Failure is an error as --json shows it.
type Failure struct {
	Message string `json:"message"`
}

// Run runs the subcommand of root that args name, reports its error, and returns the exit code.
func (e *Env) Run(ctx context.Context, root *cobra.Command, args []string) int {
	root.PersistentFlags().BoolVar(&e.JSON, "json", false, "print one JSON document, for scripts")
	root.SetArgs(append([]string{}, args...)) // cobra takes nil to mean os.Args
	root.SetOut(e.Stdout)
	root.SetErr(e.Stderr)
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetFlagErrorFunc(flagError)
	root.InitDefaultCompletionCmd()
	for _, c := range root.Commands() {
		if c.Name() == "completion" {
			for _, shell := range Group(c).Commands() {
				shell.Args = NoArgs
			}
		}
	}

	cmd, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return ExitWell
	case errors.Is(err, ErrFound):
		return ExitFault
	}
	message := Explain(err)
	if ctx.Err() != nil {
		message = "interrupted: " + message
	}
	fmt.Fprintf(e.Stderr, "%s: %s\n", cmd.CommandPath(), Safe(message))
	if e.JSON && !e.wroteJSON {
		_ = e.PrintJSON(map[string]Failure{"error": {message}}) // standard error has it too
	}
	if errors.As(err, new(usageError)) {
		fmt.Fprintf(e.Stderr, "See '%s --help'.\n", cmd.CommandPath())
		return ExitUsage
	}
	return ExitFault
}

// Group makes cmd one that only holds subcommands. Unlike cobra's, its error does not quote
// the argument, which may be a password in the wrong place.
func Group(cmd *cobra.Command) *cobra.Command {
	cmd.Args, cmd.SuggestionsMinimumDistance = cobra.ArbitraryArgs, 2
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var names []string
		for _, c := range cmd.Commands() {
			if c.IsAvailableCommand() {
				names = append(names, c.Name())
			}
		}
		if len(args) == 0 {
			return Usagef("name a command: %s", strings.Join(names, ", "))
		}
		if near := cmd.SuggestionsFor(args[0]); len(near) == 1 {
			return Usagef("unknown command: did you mean %s?", near[0])
		}
		return Usagef("unknown command: use one of %s", strings.Join(names, ", "))
	}
	return cmd
}

// NoArgs is cobra.NoArgs, but does not quote the argument.
func NoArgs(_ *cobra.Command, args []string) error {
	if len(args) > 0 {
		return Usagef("it takes flags, and no arguments: give each value after its flag")
	}
	return nil
}

// flagError leaves out what was typed, because pflag would quote all of -psecret.
func flagError(_ *cobra.Command, err error) error {
	if missing, ok := errors.AsType[*pflag.ValueRequiredError](err); ok {
		return Usagef("--%s needs a value", missing.GetFlag().Name)
	}
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		return Usagef("the value of --%s is not a %s", invalid.GetFlag().Name, invalid.GetFlag().Value.Type())
	}
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		switch name := unknown.GetSpecifiedName(); {
		case unknown.GetSpecifiedShortnames() != "":
			return Usagef("unknown flag -%s", name)
		case strings.Trim(name, "abcdefghijklmnopqrstuvwxyz-") == "":
			return Usagef("unknown flag --%s", name)
		}
	}
	return Usagef("an argument starts with a dash but is no flag: correct it, or put -- before it")
}
