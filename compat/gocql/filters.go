package gocql

import "github.com/gocql/gocql"

// AcceptAllFilter allows every node.
func AcceptAllFilter() HostFilter { return gocql.AcceptAllFilter() }

// DenyAllFilter allows no node.
func DenyAllFilter() HostFilter { return gocql.DenyAllFilter() }

// DataCentreHostFilter allows the nodes of one datacenter, so that calls never leave it.
func DataCentreHostFilter(dataCentre string) HostFilter {
	return gocql.DataCentreHostFilter(dataCentre)
}

// WhiteListHostFilter allows the nodes at the given addresses. Names are resolved once, now,
// and as in gocql it panics if that leaves none.
func WhiteListHostFilter(hosts ...string) HostFilter { return gocql.WhiteListHostFilter(hosts...) }
