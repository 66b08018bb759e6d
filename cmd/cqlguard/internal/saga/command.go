// Package saga is the subcommand with which an operator inspects and mends long-running actions.
package saga

import (
	"context"
	"errors"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cqlguard/cqlguard/cmd/cqlguard/internal/cli"
	"github.com/cqlguard/cqlguard/lra"
)

// operator is what the subcommands share.
type operator struct {
	*cli.Env
	url     string
	timeout time.Duration
	client  *lra.Client
}

// Command returns cqlguard saga.
func Command(env *cli.Env) *cobra.Command {
	o := &operator{Env: env}
	cmd := cli.Group(&cobra.Command{
		Use:   "saga",
		Short: "Find failed and stuck sagas, and mend them",
		Long: `Saga talks to a group of lra-coordinator, at $LRA_URL or --url.

It sends $LRA_OPERATOR_TOKEN, if that is set. To trust a private authority, set $SSL_CERT_FILE.
An ID is an action's whole id, or its last segment, which list prints.`,
		Example: `  export LRA_URL=https://sagas.example LRA_OPERATOR_TOKEN=...
  cqlguard saga list --failed
  cqlguard saga show ID
  cqlguard saga retry ID
  cqlguard saga resolve ID --reason 'refunded by hand, ticket 4711'`,
	})
	cmd.PersistentFlags().StringVar(&o.url, "url", "", "the group's `URL` (default $LRA_URL)")
	cmd.PersistentFlags().DurationVar(&o.timeout, "timeout", 20*time.Second, "how long to try in all; one request is given up after 30s, even if this is longer")
	cmd.AddCommand(o.listCommand(), o.showCommand(), o.retryCommand(), o.resolveCommand())
	return cmd
}

// runs makes cmd call run with a client, and with the ID if cmd's use names one.
func (o *operator) runs(cmd *cobra.Command, run func(ctx context.Context, id string) error) *cobra.Command {
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	if cmd.Args = cli.NoArgs; strings.Contains(cmd.Use, " ID") {
		cmd.Args = oneID
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		base := o.Getenv("LRA_URL")
		// An empty flag is a script's unset variable, and must not fall back on another group.
		if cmd.Flags().Changed("url") {
			base = o.url
		}
		base = strings.TrimSpace(base)
		if u, err := url.Parse(base); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil {
			return cli.Usagef("set LRA_URL or --url to the coordinator's URL, like http://host:8080, with no user name")
		}
		if o.timeout <= 0 {
			return cli.Usagef("--timeout must be positive")
		}
		o.client = &lra.Client{URL: base, Token: strings.TrimSpace(o.Getenv("LRA_OPERATOR_TOKEN"))}
		ctx, cancel := context.WithTimeout(cmd.Context(), o.timeout)
		defer cancel()
		return run(ctx, strings.TrimSpace(strings.Join(args, "")))
	}
	return cmd
}

func oneID(_ *cobra.Command, args []string) error {
	if len(args) != 1 || strings.TrimSpace(args[0]) == "" {
		return cli.Usagef("give one action's id, as cqlguard saga list prints it")
	}
	return nil
}

func (o *operator) listCommand() *cobra.Command {
	var options lra.ListOptions
	var status string
	cmd := o.runs(&cobra.Command{
		Use:   "list",
		Short: "List the actions that are pending or have failed, oldest first",
		Example: `  cqlguard saga list --failed
  cqlguard saga list --stuck --name 'refund-*' --older-than 1h`,
	}, func(ctx context.Context, _ string) (err error) {
		if options.OlderThan < 0 {
			return cli.Usagef("--older-than cannot be negative")
		}
		if err := pickStatus(&options, status); err != nil {
			return err
		}
		actions, err := o.client.List(ctx, options)
		if err != nil {
			return err
		}
		return o.printList(actions)
	})
	cmd.Flags().StringVar(&options.Name, "name", "", "only those with this `name`, in which * stands for any text")
	cmd.Flags().StringVar(&status, "status", "", "only those with this `status`, such as Cancelling")
	cmd.Flags().DurationVar(&options.OlderThan, "older-than", 0, "only those that started at least this long ago")
	cmd.Flags().BoolVar(&options.Failed, "failed", false, "only those that have failed")
	cmd.Flags().BoolVar(&options.Stuck, "stuck", false, "only those with a participant that has been called and must be called again")
	return cmd
}

func pickStatus(options *lra.ListOptions, name string) error {
	statuses := []lra.Status{lra.Active, lra.Closing, lra.Closed, lra.FailedToClose, lra.Cancelling, lra.Cancelled, lra.FailedToCancel}
	for _, status := range statuses {
		if strings.EqualFold(name, string(status)) {
			options.Status = status
		}
	}
	if name != "" && options.Status == "" {
		return cli.Usagef("--status must be one of %v: see also --failed and --stuck", statuses)
	}
	return nil
}

func (o *operator) showCommand() *cobra.Command {
	return o.runs(&cobra.Command{
		Use:   "show ID",
		Short: "Show each participant of an action, with its data, attempts, last answer and next try",
	}, func(ctx context.Context, id string) error {
		action, err := o.client.Show(ctx, id)
		if err != nil {
			return err
		}
		return o.printAction(action)
	})
}

func (o *operator) retryCommand() *cobra.Command {
	return o.runs(&cobra.Command{
		Use:   "retry ID",
		Short: "Call an action's failed and stuck participants again",
		Long: `Retry calls an action's failed participants again, and its stuck ones at once.

A participant that failed was told to forget the action, so its 404 or 410 leaves the action failed.
It exits 1 if the action is still failed or stuck afterwards.`,
	}, func(ctx context.Context, id string) error {
		status, err := o.client.Retry(ctx, id)
		if err != nil && !errors.Is(err, lra.ErrFailed) {
			return err
		}
		finished, err := o.printOutcome(ctx, id, status)
		if err == nil && !finished {
			return cli.ErrFound
		}
		return err
	})
}

func (o *operator) resolveCommand() *cobra.Command {
	var participant, reason string
	cmd := o.runs(&cobra.Command{
		Use:   "resolve ID --reason TEXT",
		Short: "Take a failed or stuck participant as done, because its work has been done by hand",
		Long: `Resolve takes a failed or stuck participant as done. It is never called again, so do its work first.

The reason goes into the coordinator's log.`,
	}, func(ctx context.Context, id string) (err error) {
		if strings.TrimSpace(reason) == "" {
			return cli.Usagef("say with --reason what was done in the participant's place")
		}
		if participant == "" {
			if participant, err = o.onlyTroubled(ctx, id); err != nil {
				return err
			}
		}
		status, err := o.client.Resolve(ctx, id, participant, reason)
		if err == nil {
			_, err = o.printOutcome(ctx, id, status)
		}
		return err
	})
	cmd.Flags().StringVar(&reason, "reason", "", "what was done in the participant's place, and by whom")
	cmd.Flags().StringVar(&participant, "participant", "", "its `id`, as show prints it; needed if several are failed or stuck")
	return cmd
}

func (o *operator) onlyTroubled(ctx context.Context, id string) (string, error) {
	action, err := o.client.Show(ctx, id)
	if err != nil {
		return "", err
	}
	var ids, described []string
	for _, p := range action.Participants {
		if troubled(p) {
			ids, described = append(ids, p.ID), append(described, p.ID+" ("+p.URL+")")
		}
	}
	switch len(ids) {
	case 0:
		return "", errors.New("the action is " + string(action.Status) + ", and none of its participants is failed or stuck")
	case 1:
		return ids[0], nil
	}
	return "", cli.Usagef("several participants are failed or stuck, so name one with --participant: %s", strings.Join(described, ", "))
}
