package gocql_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	upstream "github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/compat/gocql"
	"github.com/cqlguard/cqlguard/internal/fake"
	"github.com/cqlguard/cqlguard/internal/testutil"
)

func TestNewClusterHasGocqlsFieldsAndDefaults(t *testing.T) {
	ours, theirs := reflect.ValueOf(*gocql.NewCluster("a")), reflect.ValueOf(*upstream.NewCluster("a"))
	for _, field := range reflect.VisibleFields(theirs.Type()) {
		if field.IsExported() && field.Name != "PoolConfig" && !reflect.DeepEqual(ours.FieldByName(field.Name).Interface(), theirs.FieldByName(field.Name).Interface()) {
			t.Errorf("%s differs", field.Name)
		}
	}
}

func TestCreateSessionFailsAsGocqlDoes(t *testing.T) {
	const password = "hunter2"
	for name, tc := range map[string]struct {
		change   func(*configRig)
		sentinel error
		says     string // in the error, or in the log if that is a sentinel
	}{
		"no hosts":          {func(r *configRig) { r.cfg.Hosts = nil }, gocql.ErrNoHosts, ""},
		"keyspace's case":   {func(r *configRig) { r.cfg.Keyspace = "App" }, gocql.ErrNoConnectionsStarted, "correct ClusterConfig.Keyspace"},
		"nothing listens":   {func(r *configRig) { r.stopLocalDC() }, nil, "refused"},
		"everyone filtered": {func(r *configRig) { r.cfg.HostFilter = gocql.DenyAllFilter() }, nil, "HostFilter"},
		"no login":          {func(r *configRig) { r.cluster.SetPasswords(map[string]string{"u": "p"}) }, nil, "set ClusterConfig.Authenticator"},
		"wrong password": {func(r *configRig) {
			r.cluster.SetPasswords(map[string]string{"u": "p"})
			r.cfg.Authenticator = gocql.PasswordAuthenticator{Username: "u", Password: password}
		}, nil, "check ClusterConfig.Authenticator"},
		"two logins": {func(r *configRig) {
			r.cfg.Authenticator = gocql.PasswordAuthenticator{Password: password}
			r.cfg.AuthProvider = func(*gocql.HostInfo) (gocql.Authenticator, error) { return r.cfg.Authenticator, nil }
		}, nil, "AuthProvider"},
	} {
		configRun(t, name, testutil.DCs("ORD"), func(r *configRig) {
			tc.change(r)
			_, err := r.connect()
			_, theirs := r.connectUpstream(nil)
			switch {
			case err == nil || theirs == nil:
				r.Fatalf("the error is %v, and gocql's is %v", err, theirs)
			case tc.sentinel != nil:
				testutil.Equal(r, "the error", err, tc.sentinel)
				testutil.Equal(r, "gocql's", theirs, tc.sentinel)
				r.wantText(r.log.all(), tc.says)
			default:
				r.wantText(err, "gocql: unable to create session: ", tc.says)
			}
			testutil.Equal(r, "the password is shown", strings.Contains(fmt.Sprint(err, r.log.all()), password), false)
		})
	}
}

func TestWhatGocqlConnectsWith(t *testing.T) {
	const all = "127.0.1.1 127.0.1.2 127.0.1.3"
	for name, change := range map[string]func(*configRig){
		"bad hosts beside a name": func(r *configRig) {
			r.cluster.SetName("db.test", "127.0.1.1")
			r.cfg.Hosts = []string{"", "gone.test", "no/host", "db.test"}
		},
		"one live host among many": func(r *configRig) {
			for i := range 200 {
				r.cfg.Hosts = append(r.cfg.Hosts, fmt.Sprint("127.0.9.", i+1))
			}
			r.cfg.Hosts = r.cfg.Hosts[2:]
		},
		"IPv6 and Port": func(r *configRig) {
			testutil.Must(r, r.cluster.Alias("[::1]:19042", r.cluster.Nodes()[0]))
			r.cfg.Hosts, r.cfg.Port = []string{"::1"}, 19042
		},
		"no timeouts": func(r *configRig) { r.cfg.Timeout, r.cfg.ConnectTimeout = 0, 0 },
		"version 3":   func(r *configRig) { r.cfg.ProtoVersion = 3 },
		"a literal": func(r *configRig) {
			*r.cfg = gocql.ClusterConfig{Hosts: r.cfg.Hosts, Dialer: r.cluster, Logger: r.cfg.Logger}
		},
	} {
		configRun(t, name, testutil.DCs("ORD"), func(r *configRig) {
			change(r)
			r.wantIPs(r.open(), all)
		})
	}
	configRun(t, "a tiny timeout", testutil.DCs("ORD"), func(r *configRig) {
		r.cfg.Timeout = time.Microsecond
		r.open()
	})
	configRun(t, "a container's forwarded port", fake.Config{DCs: []fake.DC{{Name: "ORD", Nodes: 1}}}, func(r *configRig) {
		node := r.cluster.Nodes()[0]
		testutil.Must(r, errors.Join(r.cluster.Alias("127.0.9.1:19042", node), r.cluster.Alias(node.Addr(), nil)))
		r.cfg.Hosts = []string{"127.0.9.1:19042"}
		theirs, err := r.connectUpstream(nil)
		testutil.Must(r, err)
		testutil.Must(r, theirs.Query(testutil.ReadName, 1).Exec())
		s := r.open()
		testutil.Equal(r, "the log", fmt.Sprint(r.log.all()), "[]")
		time.Sleep(20 * time.Second)
		node.ResetConnections()
		r.wantIPs(s, "127.0.9.1")
	})
	configRun(t, "a translator", testutil.DCs("ORD"), func(r *configRig) {
		for i, n := range r.cluster.Nodes() {
			testutil.Must(r, r.cluster.Alias(fmt.Sprintf("127.0.9.%d:1", i+1), n))
		}
		r.cfg.AddressTranslator = gocql.AddressTranslatorFunc(func(ip net.IP, _ int) (net.IP, int) { return net.IPv4(127, 0, 9, ip.To4()[3]), 1 })
		r.wantIPs(r.open(), "127.0.9.1 127.0.9.2 127.0.9.3")
	})
}

func TestNoSettingIsIgnoredInSilence(t *testing.T) {
	configRun(t, "defaults", testutil.DCs("ORD"), func(r *configRig) {
		s := r.open()
		time.Sleep(time.Minute)
		r.wantDC(s, "ORD")
		s.Close()
		testutil.Equal(r, "the log", fmt.Sprint(r.log.all()), "[]")
	})
	configRun(t, "replaced", testutil.DCs("ORD"), func(r *configRig) {
		defer func(was gocql.StdLogger) { gocql.Logger, gocql.TimeoutLimit = was, 0 }(gocql.Logger)
		cfg := r.cfg
		gocql.Logger, gocql.TimeoutLimit, cfg.Logger = log.New(&r.log, "", 0), 1, nil
		cfg.ProtoVersion, cfg.NumConns, cfg.WriteTimeout, cfg.WriteCoalesceWaitTime, cfg.ReconnectInterval, cfg.MaxRoutingKeyInfo = 5, 8, 1, 0, 0, 1
		cfg.ConvictionPolicy, cfg.ReconnectionPolicy, cfg.SocketKeepalive = nil, &gocql.ConstantReconnectionPolicy{}, time.Second
		cfg.IgnorePeerAddr, cfg.Events.DisableSchemaEvents, cfg.DefaultIdempotence = true, true, true
		cfg.MaxPreparedStmts, cfg.CQLVersion, cfg.Hosts = 1<<20, "3.4.5", append(cfg.Hosts, "user:hunter2@db")
		cfg.PoolConfig.HostSelectionPolicy = gocql.TokenAwareHostPolicy(gocql.HostPoolHostPolicy(nil), gocql.NonLocalReplicasFallback())
		r.wantDC(r.open(), "ORD")
		testutil.Equal(r, "lines", len(r.log.all()), 1)
		r.wantText(r.log.all(), strings.Fields(`ProtoVersion NumConns WriteTimeout WriteCoalesceWaitTime ReconnectInterval MaxRoutingKeyInfo ConvictionPolicy
			ReconnectionPolicy SocketKeepalive IgnorePeerAddr Events DefaultIdempotence TimeoutLimit Hosts[3] HostPoolHostPolicy NonLocalReplicasFallback`)...)
		testutil.Equal(r, "the password is shown", strings.Contains(r.log.all()[0], "hunter2"), false)
	})
	configRun(t, "refused", testutil.DCs("ORD"), func(r *configRig) {
		r.cfg.ProtoVersion = 2
		_, err := r.connect()
		r.wantText(err, "ProtoVersion is 2")
	})
}

func TestGuardedHasTheConfigsLevelsAndTimeout(t *testing.T) {
	for name, tc := range map[string]struct {
		level  gocql.Consistency
		serial gocql.SerialConsistency
		want   string
	}{
		"defaults": {gocql.Quorum, 0, "QUORUM SERIAL"},
		"local":    {gocql.LocalOne, gocql.LocalSerial, "LOCAL_ONE LOCAL_SERIAL"},
		"any":      {gocql.Any, gocql.Serial, "LOCAL_QUORUM SERIAL"},
	} {
		configRun(t, name, testutil.DCs("ORD"), func(r *configRig) {
			r.cfg.Consistency, r.cfg.SerialConsistency, r.cfg.Timeout = tc.level, tc.serial, 700*time.Millisecond
			s := r.open().Guarded()
			_, err := s.Query(configClaim, 1).CAS(r.Context())
			testutil.Must(r, err)
			sent := r.cluster.Requests()[0]
			testutil.Equal(r, "the levels", fmt.Sprint(sent.Consistency, sent.Serial), tc.want)

			r.cluster.Inject(fake.Scope{Statement: configClaim}, fake.Slow, time.Minute)
			began := time.Now()
			_, _ = s.Query(configClaim, 1).CAS(r.Context())
			testutil.Equal(r, "the timeout", time.Since(began), r.cfg.Timeout)
		})
	}
}

func TestMoreCallsAtOnceThanASessionTakesByDefault(t *testing.T) {
	configRun(t, "9000", testutil.DCs("ORD"), func(r *configRig) {
		s := r.open()
		r.wantDC(s, "ORD")
		r.cluster.Inject(fake.Scope{Statement: testutil.ReadName}, fake.Slow, 4*time.Millisecond)
		var calls sync.WaitGroup
		errs := make([]error, 9000)
		for i := range errs {
			calls.Go(func() { errs[i] = s.Query(testutil.ReadName, i).Exec() })
		}
		calls.Wait()
		testutil.Equal(r, "some are refused", errors.Join(errs...) != nil, false)
	})
}

// connectHooks is every hook at once, and notes the host that each is shown.
type connectHooks struct {
	gocql.SnappyCompressor
	cluster *fake.Cluster
	seen    configLines
}

type connectKey struct{}

func (h *connectHooks) note(hook string, host *gocql.HostInfo) {
	fmt.Fprint(&h.seen, hook, " ", host.HostnameAndPort(), " ", host.DataCenter(), ";")
}

func (h *connectHooks) DialHost(ctx context.Context, host *gocql.HostInfo) (*gocql.DialedHost, error) {
	h.note("dial", host)
	conn, err := h.cluster.DialContext(ctx, "tcp", host.ConnectAddressAndPort())
	return &gocql.DialedHost{Conn: conn}, err
}

func (h *connectHooks) Name() string {
	fmt.Fprint(&h.seen, "compressor;")
	return h.SnappyCompressor.Name()
}

func (h *connectHooks) StreamContext(ctx context.Context) gocql.StreamObserverContext {
	if ctx.Value(connectKey{}) == nil {
		return nil
	}
	return h
}

func (h *connectHooks) ObserveFrameHeader(_ context.Context, o gocql.ObservedFrameHeader) {
	h.note("frame", o.Host)
}
func (h *connectHooks) ObserveConnect(o gocql.ObservedConnect) { h.note("connect", o.Host) }
func (h *connectHooks) StreamStarted(o gocql.ObservedStream)   { h.note("started", o.Host) }
func (h *connectHooks) StreamFinished(o gocql.ObservedStream)  { h.note("finished", o.Host) }
func (h *connectHooks) StreamAbandoned(o gocql.ObservedStream) { h.note("abandoned", o.Host) }

func TestHooksAreShownTheHost(t *testing.T) {
	layout := testutil.DCs("ORD")
	layout.Passwords = map[string]string{"u": "p"}
	configRun(t, "all", layout, func(r *configRig) {
		h, cfg := &connectHooks{cluster: r.cluster}, r.cfg
		r.cluster.SetName("db.test", "127.0.1.1")
		cfg.Hosts, cfg.SslOpts = []string{"db.test"}, &gocql.SslOptions{CaPath: "not read"}
		cfg.HostDialer, cfg.Compressor, cfg.ConnectObserver, cfg.FrameHeaderObserver, cfg.StreamObserver = h, h, h, h, h
		cfg.AuthProvider = func(host *gocql.HostInfo) (gocql.Authenticator, error) {
			h.note("login", host)
			return gocql.PasswordAuthenticator{Username: "u", Password: "p"}, nil
		}
		s := r.open()
		testutil.Equal(r, "logins asked for", strings.Count(fmt.Sprint(h.seen.all()), "login"), 3)
		r.cluster.Nodes()[0].ResetConnections()
		time.Sleep(time.Second)
		for id := range 9 {
			testutil.Must(r, s.Query(testutil.ReadName, id).WithContext(context.WithValue(r.Context(), connectKey{}, true)).Exec())
		}
		for _, hook := range strings.Fields("dial login connect frame started finished") {
			r.wantText(h.seen.all(), hook+" 127.0.1.2:9042 ORD;", hook+" db.test:9042 ORD;")
		}
		r.wantText(h.seen.all(), "compressor;")
		r.wantText(r.log.all(), "Dialer (there is a HostDialer)", "SslOpts")
		for _, host := range s.Guarded().Stats().Hosts {
			testutil.Equal(r, "unanswered requests", host.Unanswered, 0)
		}
	})
}
