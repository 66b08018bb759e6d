package main

import (
	"cmp"
	"crypto/tls"
	"errors"
	"flag"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/cqlguard/cqlguard/lra"
	"github.com/cqlguard/cqlguard/session"
)

const usage = `lra-coordinator coordinates sagas (MicroProfile LRA), and keeps them in Cassandra.
Members of one group share their actions, and take over from one that dies.

  lra-coordinator -cassandra cassandra://db1,db2/app?dc=ORD -create-tables -allow-callbacks 10.0.0.0/8
  lra-coordinator -cassandra cassandra://db1,db2/app?dc=ORD -list

It serves /lra-coordinator, /livez, /readyz, /status and /metrics, and hands over its
work on SIGTERM. If LRA_OPERATOR_TOKEN is set, the routes that list, show, retry, resolve
or remove actions need it as "Authorization: Bearer TOKEN". If LRA_CLIENT_TOKEN is set,
the other routes of /lra-coordinator need one of the two.

`

type options struct {
	cassandra          session.Config
	lra                lra.Config
	listen             string
	tls                *tls.Config // nil to serve plain HTTP
	drain              time.Duration
	createTables, list bool
}

// parseFlags reports its own errors.
func parseFlags(args []string, getenv func(string) string, stderr io.Writer) (o options, err error) {
	flags := flag.NewFlagSet("lra-coordinator", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.Usage = func() {
		fmt.Fprint(stderr, usage)
		flags.PrintDefaults()
	}
	cassandra := flags.String("cassandra", "", "the cluster and keyspace, as a `URL`; the default is $CASSANDRA_URL, which keeps a password out of ps")
	flags.BoolVar(&o.createTables, "create-tables", false, "create the tables if they do not exist")
	flags.StringVar(&o.lra.Group, "group", "default", "the `name` of the failover group")
	flags.StringVar(&o.listen, "listen", "127.0.0.1:8080", "the `address` to serve on")
	flags.StringVar(&o.lra.URL, "advertise", "", "the `URL` of the group's load balancer, from which ids are built; the default is -member-url")
	flags.StringVar(&o.lra.MemberURL, "member-url", "", "the `URL` at which other members reach this one; the default comes from -listen")
	flags.Func("allow-callbacks", "the `hosts` that participants may be called on, with commas between: host, host:port, *.domain or CIDR", func(list string) error {
		o.lra.AllowCallbacks = append(o.lra.AllowCallbacks, strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' })...)
		return nil
	})
	credentials := flags.String("callback-credentials", "", "a `file` with the Authorization header for the callbacks to each origin, in lines like: https://billing.example Bearer TOKEN")
	flags.BoolVar(&o.lra.StrictAnswers, "strict-answers", false, "take a participant's 200 for no answer unless its body is empty or a status")
	cert := flags.String("tls-cert", "", "serve HTTPS with the certificate in this PEM `file`")
	key := flags.String("tls-key", "", "the PEM `file` with that certificate's key")
	ca := flags.String("tls-ca", "", "a PEM `file` of authorities to trust beside the system's, in calls to participants and members")
	flags.BoolVar(&o.lra.SpanDCs, "span-dcs", false, "let the group's members run in several datacenters")
	flags.DurationVar(&o.lra.CallTimeout, "call-timeout", 0, "the longest wait for a participant's answer (default 5s)")
	flags.IntVar(&o.lra.MaxActions, "max-actions", 0, "the most actions that may be pending or failed (default 65536)")
	flags.DurationVar(&o.drain, "drain", 0, "how long to go on serving, unready, after SIGTERM, for the balancer to notice")
	flags.BoolVar(&o.list, "list", false, "list the group's members and its pending or failed actions, and exit; no member need run")
	if err := flags.Parse(args); err != nil {
		return o, err
	}

	switch url := cmp.Or(*cassandra, getenv("CASSANDRA_URL")); {
	case flags.NArg() > 0:
		err = errors.New("it takes flags only")
	case url == "":
		err = errors.New("-cassandra is required, as in cassandra://host/keyspace?dc=NAME")
	default:
		o.cassandra, err = session.ParseURL(url)
	}
	var serverErr, clientErr, credentialsErr error
	o.tls, serverErr = serverTLS(*cert, *key)
	o.lra.TLS, clientErr = clientTLS(*ca)
	o.lra.CallbackCredentials, credentialsErr = readCredentials(*credentials)
	if o.tls != nil && strings.HasPrefix(strings.ToLower(o.lra.MemberURL), "http:") {
		serverErr = errors.New("with -tls-cert it serves only HTTPS, so -member-url must begin with https://")
	}
	if err = cmp.Or(err, serverErr, clientErr, credentialsErr); err != nil {
		fmt.Fprintf(stderr, "lra-coordinator: %v; see -help\n", err)
	}
	o.lra.Authorize = requireTokens(getenv("LRA_OPERATOR_TOKEN"), getenv("LRA_CLIENT_TOKEN"))
	return o, err
}
