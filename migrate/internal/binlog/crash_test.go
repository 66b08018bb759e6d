package binlog

import (
	"errors"
	"testing"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/cqlguard/cqlguard/migrate/internal/control"
)

func TestLogThatEndsWithinATransactionStops(t *testing.T) {
	for _, within := range []bool{false, true} {
		r := &reader{file: "binlog.000001", hasRows: within}
		err := r.handle(t.Context(), &replication.BinlogEvent{Header: new(replication.EventHeader), Event: &replication.RotateEvent{NextLogName: []byte("binlog.000002")}})
		if _, stopped := errors.AsType[control.StopError](err); stopped != within {
			t.Errorf("within a transaction: %v, and the error is %v", within, err)
		}
	}
}
