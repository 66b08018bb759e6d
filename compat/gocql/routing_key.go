package gocql

import (
	"context"
	"fmt"

	"github.com/cqlguard/cqlguard/internal/bridge"
	"github.com/cqlguard/cqlguard/internal/driver"
	"github.com/cqlguard/cqlguard/internal/ring"
)

// routingKeyOf prepares a statement to learn which of its values make the partition key.
func (o *options) routingKeyOf(stmt string, values []any) ([]byte, error) {
	if o.session == nil {
		return nil, ErrSessionClosed
	}
	host, err := o.session.anyHost()
	if err != nil {
		return nil, err
	}
	statement, err := driver.Parse(stmt)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(o.context(), o.session.cfg.callTimeout())
	defer cancel()
	info, err := host.Conn().Describe(ctx, statement)
	if err != nil || len(info.PKeyColumns) == 0 {
		return nil, err
	}
	if len(values) != len(info.Args) {
		return nil, fmt.Errorf("gocql: expected %d values send got %d", len(info.Args), len(values))
	}
	o.runs.end(&bridge.Reply{Keyspace: info.Args[0].Keyspace, Table: info.Args[0].Table})

	var key []byte
	for _, i := range info.PKeyColumns {
		component, err := Marshal(info.Args[i].TypeInfo, values[i])
		if err != nil || len(info.PKeyColumns) == 1 {
			return component, err
		}
		key = ring.AppendComponent(key, component)
	}
	return key, nil
}
