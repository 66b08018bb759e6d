package driver

// This file lists every way in which this module works around gocql. Each entry
// gives its reason, and then these lines:
//
//   - "gocql:" is the upstream line that makes it necessary: file, line, function
//     and a part of the line's text.
//   - "test:" names a test that fails without the workaround.
//   - "code:" points to the workaround, if it has to live elsewhere.
//
// TestWorkaroundsCiteWhatExists checks all three. After an upgrade of gocql it
// fails for each line that has moved or gone, and so shows what to look at again.

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"reflect"
	"runtime"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/internal/codec"
)

// Configuration.

// configure returns the settings of c's gocql session. They override the user's.
func (d *Dialer) configure(c *Conn) gocql.ClusterConfig {
	h, cfg := c.hooks, d.template
	useLiteralAddress(&cfg, h.target.Addr)
	useTwoConnections(&cfg)
	disableDiscovery(&cfg)
	disableReconnection(&cfg)
	disableRetries(&cfg)
	disableTimeouts(&cfg)
	disableSchemaWait(&cfg)
	requestResultMetadata(&cfg)

	cfg.Consistency, cfg.SerialConsistency, cfg.DefaultTimestamp = gocql.LocalQuorum, 0, true
	cfg.HostDialer, cfg.ConnectObserver, cfg.ConvictionPolicy, cfg.Logger = h, h, h, h
	cfg.PoolConfig.HostSelectionPolicy, cfg.StreamObserver = h.policy.init(), c
	if cfg.Authenticator == nil && cfg.AuthProvider == nil {
		cfg.Authenticator = login{h}
	}
	h.superviseLogins(&cfg)
	h.attachObservers(&cfg, d.options.StreamObserver)
	return cfg
}

// useLiteralAddress never gives gocql a name, which it would look up with no
// context. Our dialer has the real target, so gocql only shows this address to
// authenticators and observers.
//
//	gocql: control.go:154 hostInfo: LookupIP(host)
//	test:  TestGocqlIsGivenNoNameToResolve
func useLiteralAddress(cfg *gocql.ClusterConfig, target string) {
	cfg.Hosts = []string{"127.0.0.1"}
	if addr, err := netip.ParseAddrPort(target); err == nil && !addr.Addr().IsUnspecified() {
		cfg.Hosts, cfg.Port = []string{addr.Addr().WithZone("").String()}, int(addr.Port())
	}
}

// useTwoConnections makes gocql dial exactly twice, for control and then for data. The
// order is all that tells the two apart, so there must be no dial to find the
// protocol version, and no second socket in the pool.
//
//	gocql: session.go:224 Session.init: s.control.discoverProtocol(hosts)
//	gocql: connectionpool.go:473 hostConnPool.fill: pool.connectMany(fillCount)
//	test:  TestGocqlDialsTwiceAndDiscoversNothing
func useTwoConnections(cfg *gocql.ClusterConfig) { cfg.ProtoVersion, cfg.NumConns = 4, 1 }

// disableDiscovery keeps gocql to one node. Otherwise it waits for a pool to every
// peer, silent or remote, and panics on its own goroutine over a bad peer row.
//
//	gocql: session.go:242 Session.init: s.hostSource.GetHosts()
//	gocql: control.go:347 controlConn.registerEvents: conn.exec(
//	gocql: host_source.go:230 HostInfo.ConnectAddress: panic(
//	test:  TestGocqlDialsTwiceAndDiscoversNothing
func disableDiscovery(cfg *gocql.ClusterConfig) {
	cfg.DisableInitialHostLookup, cfg.AddressTranslator = true, nil
	cfg.Events.DisableNodeStatusEvents, cfg.Events.DisableTopologyEvents, cfg.Events.DisableSchemaEvents = true, true, true
}

// disableReconnection stops gocql from sleeping between dials with no regard for a
// context. MaxRetries counts the first dial too: with zero, the pool would take a
// nil connection.
//
//	gocql: connectionpool.go:581 hostConnPool.connect: time.Sleep(
//	gocql: connectionpool.go:565 hostConnPool.connect: i < reconnectionPolicy.GetMaxRetries()
//	test:  TestAFailedDialIsNotRepeated
func disableReconnection(cfg *gocql.ClusterConfig) {
	cfg.ReconnectInterval, cfg.ReconnectionPolicy = 0, &gocql.ConstantReconnectionPolicy{MaxRetries: 1}
}

// disableRetries removes the user's retry policy, because gocql consults it
// without asking whether the statement is idempotent.
//
//	gocql: query_executor.go:169 queryExecutor.do: !rt.Attempt(qry)
//	test:  TestGocqlNeverRetries
func disableRetries(cfg *gocql.ClusterConfig) { cfg.RetryPolicy = nil }

// disableTimeouts leaves every deadline to contexts. gocql's own timeout would cap
// a statement whatever its context allows, and costs a timer for each request.
//
//	gocql: conn.go:1131 Conn.exec: call.timer.Reset(c.timeout)
//	test:  TestOnlyTheContextLimitsARequest
func disableTimeouts(cfg *gocql.ClusterConfig) {
	cfg.Timeout, cfg.WriteTimeout, cfg.ConnectTimeout = 0, 0, 0
}

// disableSchemaWait leaves schema agreement to the session. gocql would wait for up
// to a minute inside the attempt, and only log a failure. With no time to wait it
// always logs one, so that line is demoted.
//
//	gocql: conn.go:1471 Conn.executeQuery: c.awaitSchemaAgreement(ctx)
//	gocql: conn.go:1756 Conn.awaitSchemaAgreement: schema versions not consistent
//	code:  gocqlHooks.log
//	test:  TestGocqlNeitherAwaitsNorWarnsOfSchemaAgreement
func disableSchemaWait(cfg *gocql.ClusterConfig) { cfg.MaxWaitSchemaAgreement = 0 }

// requestResultMetadata has every reply describe its columns. Rows decoded by the
// columns seen at prepare time land in the wrong fields after a schema change, with
// no error.
//
//	gocql: conn.go:1441 Conn.executeQuery: iter.meta = info.response
//	test:  session.TestResultsFollowTheSchema
func requestResultMetadata(cfg *gocql.ClusterConfig) { cfg.DisableSkipMetadata = true }

// setHostField fills in a part of a HostInfo that nothing else has yet. Filters, dialers and
// observers take that type, and only gocql's own discovery can make one with more than an
// address and an ID. Should a field go or change its type, it is left empty.
//
//	gocql: host_source.go:482 Session.hostInfoFromMap: host.dataCenter, ok = value.(string)
//	code:  Node.HostInfo
//	test:  TestAHostInfoHasAllThatIsKnown
func setHostField(host *gocql.HostInfo, name string, value any) {
	if field := reflect.ValueOf(host).Elem().FieldByName(name); field.IsValid() && field.Type() == reflect.TypeOf(value) {
		reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem().Set(reflect.ValueOf(value))
	}
}

// Opening and closing.

// gocql's control connection is answered in memory. With discovery off it serves no
// purpose, but only gocql's own tests can do without it. On the wire it would cost
// the node a second login, and the data socket would have to wait for that one.
//
//	gocql: session.go:221 Session.init: !s.cfg.disableControlConn
//	gocql: control.go:296 controlConn.setupConn: conn.querySystemLocal(
//	code:  serveControl
//	test:  TestAConnectionCostsOneLogin

// The node is dialled, and has answered once, before gocql asks for the data socket.
// gocql's pool sleeps after a failure, with no regard for a context.
//
//	gocql: connectionpool.go:507 hostConnPool.fillingStopped: time.Sleep(
//	code:  gocqlHooks.reachNode
//	test:  TestDialEndsWithItsContext

// abortSetupWithContext closes the sockets if the dial's context ends before disarm
// is called. gocql's set-up takes no context, but it ends when its sockets do.
//
//	gocql: session.go:148 NewSession: context.TODO()
//	test:  TestDialEndsWithItsContext
func (h *gocqlHooks) abortSetupWithContext() (disarm func() bool) {
	return context.AfterFunc(h.setup, h.close)
}

// gocql flattens the cause of a failed set-up to text, and drops that of a failed
// USE altogether. Its connect observer and conviction policy see the typed errors.
//
//	gocql: control.go:278 controlConn.connect: initial hosts: %v
//	gocql: session.go:353 Session.init: return ErrNoConnectionsStarted
//	code:  gocqlHooks.ObserveConnect
//	code:  gocqlHooks.AddFailure
//	test:  session.TestLogin
//	test:  session.TestOpenNamesTheMistake

// noMoreChallenges stands in for the nil that gocql's password authenticator
// returns, and that gocql would call if the node challenged a second time.
//
//	gocql: conn.go:104 PasswordAuthenticator.Challenge: return resp, nil, nil
//	gocql: conn.go:511 startupCoordinator.authenticateHandshake: challenger.Challenge(v.data)
//	test:  TestASecondChallengeIsAnError
type noMoreChallenges struct{ login }

func (noMoreChallenges) Challenge([]byte) ([]byte, gocql.Authenticator, error) {
	return nil, nil, loginError(errors.New("the node wants more than a password: set an Authenticator in Config.Driver"))
}

// RemoteAddr is always a *net.TCPAddr, or gocql would panic over a tunnel.
//
//	gocql: control.go:297 controlConn.setupConn: RemoteAddr().(*net.TCPAddr)
//	test:  TestATunnelNeedsNoTCPAddress
func (s *socket) RemoteAddr() net.Addr {
	if addr, ok := s.raw.RemoteAddr().(*net.TCPAddr); ok {
		return addr
	}
	return &net.TCPAddr{}
}

var errNoRedial = errors.New("a session's sockets are dialled once")

// admitDial numbers gocql's dials from 1, and refuses every redial. A control socket
// that came back, even in the data socket's place, would start gocql's discovery.
// The error has the type that gocql neither retries nor logs.
//
//	gocql: control.go:381 controlConn.reconnect: c.session.refreshRing()
//	gocql: connectionpool.go:486 hostConnPool.logConnectErr: opErr.Op == "dial"
//	test:  TestGocqlNeverRedials
func (h *gocqlHooks) admitDial() (nth int, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.dials++; h.dials > 2 || h.broken.Load() {
		return 0, &net.OpError{Op: "dial", Net: "tcp", Err: errNoRedial}
	}
	return h.dials, nil
}

// exitIfClosed ends the calling goroutine if it dials for a closed gocql session.
//
// gocql's Close misses a control heartbeat whose goroutine has yet to run, and that
// then redials every second for ever. The dialer is the one place where it can be
// stopped. Only gocql's own goroutines dial for a closed session, and nothing waits
// for them.
//
//	gocql: control.go:536 controlConn.close: controlConnStarted, controlConnClosing
//	test:  TestAHeartbeatThatCloseMissedStillEnds
func exitIfClosed(session context.Context) {
	if session.Err() != nil {
		runtime.Goexit()
	}
}

// Closing a socket never returns an error. gocql would report it to the pool, which
// takes a lock that the closing goroutine may hold.
//
//	gocql: conn.go:572 Conn.closeWithError: HandleError(c, cerr, true)
//	gocql: connectionpool.go:601 hostConnPool.connect: conn.Close()
//	code:  socket.Close
//	test:  TestClosingASocketNeverFails

// assumeModernSchema has gocql read all of system_schema. With discovery off it would
// leave out functions and aggregates, and with discovery on it can panic over a peer's row.
//
//	gocql: session.go:349 Session.init: s.hasAggregatesAndFunctions = version.AtLeast(
//	test:  TestKeyspaceMetadataHasFunctions
func assumeModernSchema(session *gocql.Session) {
	for _, name := range []string{"useSystemSchema", "hasAggregatesAndFunctions"} {
		if field := reflect.ValueOf(session).Elem().FieldByName(name); field.Kind() == reflect.Bool {
			reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem().SetBool(true)
		}
	}
}

// Writing.

// A write to a socket is queued and never blocks. gocql ignores the context during
// a write, so a node that stopped reading would hold the caller.
//
//	gocql: conn.go:856 deadlineContextWriter.writeContext: c.w.Write(p)
//	code:  socket.Write
//	test:  TestAFullWriteQueueFailsOnlyTheRequest

// gocql's coalescing is off, because it holds every write back for a timer. The
// socket's queue joins writes without one.
//
//	gocql: conn.go:331 Conn.init: newWriteCoalescer(
//	code:  gocqlHooks.DialHost
//	test:  TestAWriteWaitsForNoTimer

// errBacklog wraps a context error because that is the one kind of failed write
// after which gocql keeps the connection.
//
//	gocql: conn.go:1095 Conn.exec: errors.Is(err, context.Canceled)
//	test:  TestAFullWriteQueueFailsOnlyTheRequest
var errBacklog = fmt.Errorf("the connection's write queue is full: %w", context.Canceled)

// Attempts.

// The host is offered once. gocql asks for hosts until it gets nil, so it would
// spin for ever on a host that has no connection.
//
//	gocql: query_executor.go:150 queryExecutor.do: selectedHost = hostIter()
//	code:  oneHost.Pick
//	code:  Attempt.offerHost
//	test:  TestARequestThatGocqlTurnsAwayIsUnsent

// gocql gives the same errors for a failed prepare as for a lost request, though
// only the second may have been applied. The bind callback runs between the two, so
// an attempt commits there. It also learns its types and partition key there, as
// gocql's GetRoutingKey would prepare on any host and wait with no context.
//
//	gocql: conn.go:1363 Conn.executeQuery: return &Iter{err: err}
//	gocql: conn.go:1368 Conn.executeQuery: qry.binding(
//	code:  Attempt.binder
//	code:  Attempt.commit
//	test:  TestALostRequestCountsAsSent
//	test:  TestAPrepareCutOffByCloseIsALostConnection

// provesUnsent reports whether err is one that gocql returns only before it writes.
// Nothing else clears an attempt that has committed. In particular the stream
// observer's silence does not, as gocql does not promise which context it is shown.
//
//	gocql: session.go:543 Session.executeQuery: ErrSessionClosed
//	gocql: query_executor.go:195 queryExecutor.do: ErrNoConnections
//	gocql: conn.go:1037 Conn.exec: ErrNoStreams
//	test:  TestARequestThatGocqlTurnsAwayIsUnsent
func provesUnsent(err error) bool {
	return errors.Is(err, gocql.ErrSessionClosed) || errors.Is(err, gocql.ErrNoConnections) ||
		errors.Is(err, gocql.ErrNoStreams) || errors.Is(err, errBacklog)
}

// withoutGocqlsCancel replaces a cancellation that the caller did not ask for. gocql
// prepares under the connection's context, which ends when the connection closes.
//
//	gocql: conn.go:1262 Conn.prepareStatement: c.exec(c.ctx, prep, tracer)
//	test:  TestAPrepareCutOffByCloseIsALostConnection
func withoutGocqlsCancel(err error) error {
	if errors.Is(err, context.Canceled) {
		return gocql.ErrConnectionClosed
	}
	return err
}

const maxPrepares = 4

var errUnpreparedLoop = errors.New("the node keeps forgetting the prepared statement")

// limitPrepares stops gocql, which would prepare and resend without end for a node
// that keeps forgetting a statement. A batch learns of its forgotten statements one
// at a time, so it gets a turn for each.
//
//	gocql: conn.go:1482 Conn.executeQuery: return c.executeQuery(ctx, qry)
//	gocql: conn.go:1629 Conn.executeBatch: return c.executeBatch(ctx, batch)
//	test:  TestANodeThatKeepsForgettingIsGivenUpOn
func (a *Attempt) limitPrepares() error {
	if a.prepares++; a.prepares >= maxPrepares+len(a.request.entries) {
		return errUnpreparedLoop
	}
	return nil
}

// wireText is the text to prepare for the tables as catalog knows them.
//
// gocql keeps a statement's bind types for as long as it likes and cannot be
// told to forget them, so a field added to a user-defined type would never be
// written. It does key them by text. The statement's revision is therefore spelt in
// trailing white space. The server caches each spelling, so only a change to what the
// statement uses may make a new one.
//
//	gocql: conn.go:1239 Conn.prepareStatement: stmtsLRU.keyFor(
//	test:  session.TestNewFieldOfATypeIsWritten
func (s *Statement) wireText(catalog *Catalog) string {
	if catalog == nil || s.Markers == 0 {
		return s.Text
	}
	generation, metadata := catalog.generation.Load(), s.metadata.Load()
	if r := s.revised.Load(); r != nil && r.generation == generation && r.metadata == metadata {
		return r.text
	}
	var suffix []byte
	for n := catalog.revision(s, metadata); n > 0; n /= 2 {
		suffix = append(suffix, "\t "[n%2])
	}
	text := s.Text + string(suffix)
	s.revised.Store(&revision{generation, metadata, text})
	return text
}

// revision is the last text that wireText made, and what from.
type revision struct {
	generation uint64
	metadata   *preparedMetadata
	text       string
}

// resultOf takes the error without losing the rows or the warnings. Close is the
// only way to the error, and it drops both. A reply that has rows has no error.
//
//	gocql: session.go:1662 Iter.Close: iter.framer = nil
//	test:  session.TestReadingOneRow
func resultOf(iter *gocql.Iter) Result {
	result := Result{Warnings: iter.Warnings(), Payload: iter.GetCustomPayload(), PageState: iter.PageState(), Rows: iter}
	if iter.NumRows() == 0 {
		result.Err = iter.Close()
	}
	return result
}

// replySize reads the length of a reply's frame, which gocql keeps to itself. Its
// observer of frame headers does not say whose frame each is.
//
//	gocql: conn.go:1435 Conn.executeQuery: framer,
//	test:  TestAReplyKnowsItsOwnSize
func replySize(rows codec.Source) int {
	field := reflect.ValueOf(rows)
	for _, name := range []string{"framer", "header", "length"} {
		if field = reflect.Indirect(field); field.Kind() != reflect.Struct {
			return 0
		}
		field = field.FieldByName(name)
	}
	if !field.CanInt() {
		return 0
	}
	return int(field.Int())
}

// isVoid tells by its size that a reply announces no change of schema, for gocql returns
// the same for both. One that a warning or a trace has made longer passes for a change.
//
//	gocql: conn.go:1470 Conn.executeQuery: iter := &Iter{framer: framer}
//	test:  TestASchemaStatementKnowsThatItChangedNothing
func isVoid(iter *gocql.Iter) bool {
	const shorterThanAnyChange = 16
	size := replySize(iter)
	return size > 0 && size < shorterThanAnyChange
}

// The page state is set even when it is empty, which turns automatic paging off.
// gocql would fetch later pages by itself, under an attempt that has ended.
//
//	gocql: conn.go:1450 Conn.executeQuery: !qry.disableAutoPage
//	code:  Attempt.query
//	test:  TestGocqlFetchesNoPageByItself

// Every attempt is given its call's timestamp. gocql would take a new one for each
// frame, so that a late copy of a write could overwrite a newer write.
//
//	gocql: frame.go:1553 framer.writeQueryParams: time.Now()
//	gocql: frame.go:1736 framer.writeBatchFrame: time.Now()
//	code:  Attempt.query
//	code:  Attempt.batch
//	test:  session.TestAllAttemptsCarryOneTimestamp

// A panic under an attempt is recovered. gocql panics on some malformed replies and
// lets an observer's panic through, perhaps on a goroutine that is not the caller's.
//
//	gocql: frame.go:546 framer.parseFrame: panic(r)
//	gocql: query_executor.go:60 queryExecutor.attemptQuery: qry.attempt(
//	code:  Attempt.send
//	test:  session.TestAPanicInTheDriverFailsOneCall

// Comments before a statement are removed. gocql decides by the first word whether
// to prepare, and sends an unprepared statement without its values.
//
//	gocql: session.go:1193 Query.shouldPrepare: strings.TrimLeftFunc(
//	code:  cql.Parse
//	test:  session.TestStatementsAsTyped

// conditionalBatchResult gives back the rows of a batch with a lightweight
// transaction, unread. gocql insists on scanning the first, into destinations that
// cannot be counted before the reply has come, and is given none.
//
// If [applied] is the only column, gocql has read it, and it is replayed. Otherwise
// the scan has failed before reading a byte, and left an error that only reflection
// can clear. Should that field go, the rows are unreadable and the outcome unknown.
// The other way to these rows is one BEGIN BATCH statement, which the server would
// have to prepare and cache for every number and order of entries.
//
//	gocql: session.go:776 Session.ExecuteBatchCAS: iter.Scan(dest...)
//	gocql: session.go:1606 Iter.Scan: len(dest) != iter.meta.actualColCount
//	test:  session.TestConditionalBatch
func conditionalBatchResult(applied bool, iter *gocql.Iter, err error) Result {
	switch {
	case errors.Is(err, gocql.ErrNotFound): // the node answered, but with no row
		return Result{}
	case err != nil:
		return Result{Err: err}
	case len(iter.Columns()) <= 1:
		return Result{Warnings: iter.Warnings(), Rows: appliedRow{iter, applied}}
	}
	if field := reflect.ValueOf(iter).Elem().FieldByName("err"); field.IsValid() {
		reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem().SetZero()
	}
	return Result{Warnings: iter.Warnings(), Rows: iter}
}

// The warnings of a batch are read off the socket, because gocql drops them with the
// rest of a reply that has no rows. It never says which stream a request took, but it
// announces the request and then writes it on one goroutine, which ties the two together.
//
//	gocql: conn.go:1622 Conn.executeBatch: return &Iter{}
//	gocql: conn.go:1066 Conn.exec: StreamStarted(
//	code:  Attempt.tapBatch
//	test:  session.TestEachBatchHearsItsOwnWarning

// appliedRow is a result whose only value gocql has already read.
type appliedRow struct {
	*gocql.Iter
	applied bool
}

func (r appliedRow) Scan(dest ...any) bool {
	if r.Close() != nil || len(dest) != 1 {
		return false
	}
	value := []byte{0}
	if r.applied {
		value[0] = 1
	}
	return gocql.Unmarshal(r.Columns()[0].TypeInfo, value, dest[0]) == nil
}

// Values.

// Values are marshalled once, into a copy. gocql would read the caller's anew for
// each attempt and each page, by when they may have changed.
//
//	gocql: conn.go:1389 Conn.executeQuery: marshalQueryValue(typ, value, v)
//	code:  codec.Values.Encode
//	test:  codec.TestEncodeCopiesAndIsReusable

// A bind marker of tuple type is refused with advice. gocql counts it once for each
// element, so no number of values fits a tuple of two or more.
//
//	gocql: frame.go:1045 framer.readCol: meta.actualColCount += len(v.Elems) - 1
//	code:  codec.Values.encodeAt
//	code:  codec.Values.checkCountAsGocql
//	test:  codec.TestRefusedValues
//	test:  session.TestGocqlValuesAndTupleMarkers

// With GocqlValues, a gocql.NamedValue is opened by reflection, because its fields are
// unexported and its value has to be marshalled once like any other. In a batch it is
// refused early: gocql does so as it writes the frame, when the attempt counts as sent.
//
//	gocql: conn.go:1314 marshalQueryValue: value.(*namedValue)
//	gocql: frame.go:1698 framer.writeBatchFrame: named query values are not supported in batches
//	code:  codec.splitNamed
//	code:  codec.Values.encodeAsGocql
//	test:  session.TestNamedValuesAreRoutedByName
//	test:  session.TestNamedValuesInABatchAreRefusedUnsent

// A tuple column is put together again, because gocql hands it over element by element.
//
//	gocql: session.go:1606 Iter.Scan: len(dest) != iter.meta.actualColCount
//	code:  codec.Page.joinTuples
//	test:  codec.TestScan

// The panic with which gocql meets a row that is cut short becomes an error.
//
//	gocql: frame.go:1783 framer.readInt: panic(
//	code:  codec.Page.scanRow
//	test:  codec.TestMalformedRows

// The rows of a long page are read from the reply's bytes, which only reflection can
// reach. gocql's Scan copies a column's description and looks through interfaces for
// every value, which costs more than decoding it. Should a field go, Scan is used.
//
//	gocql: session.go:1621 Iter.Scan: scanColumn(colBytes, col, dest[i:])
//	code:  codec.unreadRows
//	test:  codec.TestLongPagesAreCutFromTheReply

// Package codec converts values itself where gocql would silently store another
// value. gocql wraps a large integer around, writes the zero time as an empty value,
// rounds a date before 1970 up, writes a named duration type in the wrong format,
// and skips a struct's field that its user-defined type lacks.
//
//	gocql: marshal.go:555 marshalInt: encInt(int32(v))
//	gocql: marshal.go:1276 marshalTimestamp: v.IsZero()
//	gocql: marshal.go:1370 marshalDate: timestamp/millisecondsInADay
//	gocql: marshal.go:1453 marshalDuration: encBigInt(rv.Int())
//	gocql: marshal.go:2300 marshalUDT: k.FieldByName(e.Name)
//	code:  codec.encodeInt
//	code:  codec.appendTime
//	code:  codec.encodeDuration
//	code:  codec.Cache.encodeUDT
//	test:  codec.TestRefusedValues
//	test:  codec.TestBothDirections
//	test:  codec.TestWriteOnly

// A []byte destination gets new memory. gocql would overwrite the bytes that it
// held, which the caller may have kept from the row before.
//
//	gocql: marshal.go:348 unmarshalVarchar: append((*v)[:0], data...)
//	code:  codec.decodeDirect
//	code:  codec.decodeScalar
//	test:  codec.TestScan
