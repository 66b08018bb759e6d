package driver

import (
	"encoding/binary"
	"net"

	"github.com/gocql/gocql"
)

// localControl is gocql's end of a control connection that never leaves the
// process. workarounds.go says why.
type localControl struct{ net.Conn }

// RemoteAddr has the one type that gocql accepts.
func (localControl) RemoteAddr() net.Addr { return &net.TCPAddr{} }

// serveControl answers gocql's control connection until either end is closed. gocql
// needs a handshake, one row of system.local, and replies to its heartbeats.
func serveControl(conn net.Conn) {
	defer conn.Close()
	for {
		request, err := skipFrame(conn, requestV4)
		if err != nil {
			return
		}
		opcode, body := controlReply(request.opcode)
		if writeFrame(conn, frameHeader{responseV4, request.stream, opcode}, body) != nil {
			return
		}
	}
}

func controlReply(request byte) (opcode byte, body []byte) {
	switch request {
	case opOptions:
		return opSupported, binary.BigEndian.AppendUint16(nil, 0) // no options, and so no compression
	case opStartup:
		return opReady, nil
	case opQuery:
		return opResult, localRow()
	default:
		// gocql also prepares a read of the schema, and carries on if that fails.
		return opError, binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint32(nil, gocql.ErrCodeInvalid), 0)
	}
}

// localRow has an address, which is never dialled, because ScyllaDB's fork panics without one.
func localRow() (body []byte) {
	const kindRows, flags, columns, rows = 2, 0, 1, 1
	for _, field := range []uint32{kindRows, flags, columns} {
		body = binary.BigEndian.AppendUint32(body, field)
	}
	for _, name := range []string{"system", "local", "rpc_address"} {
		body = append(binary.BigEndian.AppendUint16(body, uint16(len(name))), name...)
	}
	body = binary.BigEndian.AppendUint16(body, uint16(gocql.TypeInet))
	body = binary.BigEndian.AppendUint32(body, rows)
	return append(binary.BigEndian.AppendUint32(body, net.IPv4len), 127, 0, 0, 1)
}
