package driver

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
)

// This file has the little of the protocol, version 4, that is spoken without gocql.

const frameHeaderSize = 9

// The first byte of a frame.
const (
	requestV4  = 0x04
	responseV4 = 0x84
)

// The opcodes that are sent or answered here.
const (
	opError     = 0x00
	opStartup   = 0x01
	opReady     = 0x02
	opOptions   = 0x05
	opSupported = 0x06
	opQuery     = 0x07
	opResult    = 0x08
	opBatch     = 0x0d
)

var errNotV4 = errors.New("the reply is not version 4 of the CQL protocol")

// frameHeader is a frame without its flags and its body.
type frameHeader struct {
	version byte
	stream  uint16
	opcode  byte
}

// skipFrame reads one frame of the given version, and discards its body.
func skipFrame(r io.Reader, version byte) (frameHeader, error) {
	var b [frameHeaderSize]byte
	if _, err := io.ReadFull(r, b[:1]); err != nil {
		return frameHeader{}, err
	}
	if b[0] != version {
		return frameHeader{}, errNotV4
	}
	if _, err := io.ReadFull(r, b[1:]); err != nil {
		return frameHeader{}, err
	}
	_, err := io.CopyN(io.Discard, r, int64(binary.BigEndian.Uint32(b[5:])))
	return frameHeader{version, binary.BigEndian.Uint16(b[2:]), b[4]}, err
}

func writeFrame(w io.Writer, h frameHeader, body []byte) error {
	frame := binary.BigEndian.AppendUint16([]byte{h.version, 0}, h.stream)
	frame = binary.BigEndian.AppendUint32(append(frame, h.opcode), uint32(len(body)))
	_, err := w.Write(append(frame, body...))
	return err
}

// askOptions sends OPTIONS on an idle socket and waits for the reply. A node
// answers it without a login, and at next to no cost.
func askOptions(socket io.ReadWriter) error {
	if err := writeFrame(socket, frameHeader{version: requestV4, opcode: opOptions}, nil); err != nil {
		return err
	}
	_, err := skipFrame(bufio.NewReaderSize(socket, 512), responseV4) // nothing follows it that could be lost
	return err
}
