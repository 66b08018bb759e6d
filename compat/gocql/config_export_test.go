package gocql

import "github.com/cqlguard/cqlguard/session"

// SetResolver keeps a test's names away from the machine's resolver.
func SetResolver(cfg *ClusterConfig, r session.Resolver) { cfg.resolver = r }
