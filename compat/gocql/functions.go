package gocql

import (
	"context"
	"crypto/tls"
	"net"
	"time"

	"github.com/gocql/gocql"
)

// Marshal returns the bytes that Cassandra stores for a value.
func Marshal(info TypeInfo, value any) ([]byte, error) { return gocql.Marshal(info, value) }

// Unmarshal reads those bytes into the value that value points to.
func Unmarshal(info TypeInfo, data []byte, value any) error {
	return gocql.Unmarshal(info, data, value)
}

// NamedValue binds value to the marker :name.
func NamedValue(name string, value any) any { return gocql.NamedValue(name, value) }

// NewNativeType describes a type that has no parts.
func NewNativeType(proto byte, typ Type, custom string) NativeType {
	return gocql.NewNativeType(proto, typ, custom)
}

// TupleColumnName is the key under which a map holds element n of tuple column c.
func TupleColumnName(c string, n int) string { return gocql.TupleColumnName(c, n) }

// ParseUUID reads 32 hexadecimal digits, with or without hyphens.
func ParseUUID(input string) (UUID, error) { return gocql.ParseUUID(input) }

// UUIDFromBytes takes 16 bytes.
func UUIDFromBytes(input []byte) (UUID, error) { return gocql.UUIDFromBytes(input) }

// RandomUUID returns one of version 4.
func RandomUUID() (UUID, error) { return gocql.RandomUUID() }

// MustRandomUUID is [RandomUUID], but panics if the system has no randomness.
func MustRandomUUID() UUID { return gocql.MustRandomUUID() }

// TimeUUID returns one of version 1, for the present time.
func TimeUUID() UUID { return gocql.TimeUUID() }

// UUIDFromTime returns one of version 1, for t.
func UUIDFromTime(t time.Time) UUID { return gocql.UUIDFromTime(t) }

// MinTimeUUID sorts before every other of that time.
func MinTimeUUID(t time.Time) UUID { return gocql.MinTimeUUID(t) }

// MaxTimeUUID sorts after every other of that time.
func MaxTimeUUID(t time.Time) UUID { return gocql.MaxTimeUUID(t) }

// TimeUUIDWith puts one of version 1 together from its parts.
func TimeUUIDWith(t int64, clock uint32, node []byte) UUID { return gocql.TimeUUIDWith(t, clock, node) }

// ParseConsistency reads a level's name, and as in gocql panics if it is none.
func ParseConsistency(s string) Consistency { return gocql.ParseConsistency(s) }

// ParseConsistencyWrapper reads a level's name.
func ParseConsistencyWrapper(s string) (Consistency, error) { return gocql.ParseConsistencyWrapper(s) }

// MustParseConsistency is [ParseConsistency]: its error is always nil.
func MustParseConsistency(s string) (Consistency, error) { return gocql.MustParseConsistency(s) }

// NewErrProtocol returns an [ErrProtocol].
func NewErrProtocol(format string, args ...any) error { return gocql.NewErrProtocol(format, args...) }

// IdentityTranslator changes no address.
func IdentityTranslator() AddressTranslator { return gocql.IdentityTranslator() }

// JoinHostPort adds port to an address that has none.
func JoinHostPort(addr string, port int) string { return gocql.JoinHostPort(addr, port) }

// LookupIP resolves a name.
func LookupIP(host string) ([]net.IP, error) { return gocql.LookupIP(host) }

// WrapTLS is for a [HostDialer]. It makes the handshake on conn, unless tlsConfig is nil.
func WrapTLS(ctx context.Context, conn net.Conn, addr string, tlsConfig *tls.Config) (*DialedHost, error) {
	return gocql.WrapTLS(ctx, conn, addr, tlsConfig)
}
