package gocql

// KeyspaceMetadata describes a keyspace. The result is kept until the schema changes, and
// is shared, so do not change it. A change by this session shows at once, and one by another
// client within a few seconds. Each new read opens one short-lived connection to one node.
func (s *Session) KeyspaceMetadata(keyspace string) (*KeyspaceMetadata, error) {
	switch {
	case s.Closed() || s.guarded == nil:
		return nil, ErrSessionClosed
	case keyspace == "":
		return nil, ErrNoKeyspace
	}
	return s.link.Cluster.KeyspaceMetadata(keyspace)
}
