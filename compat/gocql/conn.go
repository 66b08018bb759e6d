package gocql

import "github.com/gocql/gocql"

// Conn exists only so that programs compile. As in gocql, nothing gives a program one.
type Conn struct{ gocqlConn }

type gocqlConn = gocql.Conn

// Pick returns c, unless it is closed.
func (c *Conn) Pick(*Query) *Conn {
	if c.Closed() {
		return nil
	}
	return c
}

// ConnErrorHandler exists only so that programs compile.
type ConnErrorHandler interface {
	HandleError(conn *Conn, err error, closed bool)
}
