package driver

import (
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	"github.com/cqlguard/cqlguard/internal/detect"
	"github.com/cqlguard/cqlguard/internal/fake"
)

func TestALargeReplyIsFollowedHoweverItIsSplit(t *testing.T) {
	frame := func(size int) []byte {
		return append(binary.BigEndian.AppendUint32([]byte{responseV4, 0, 0, 1, 8}, uint32(size)), make([]byte, size)...)
	}
	before, large := slices.Concat(frame(0), frame(bulkFrame-1)), frame(bulkFrame)
	stream := slices.Concat(before, large, frame(3))
	for _, size := range []int{1, 4, frameHeaderSize, 4096, len(stream)} {
		var transfers transfers
		read := 0
		for part := range slices.Chunk(stream, size) {
			transfers.read(part)
			read += len(part)
			within := read >= len(before)+frameHeaderSize && read < len(before)+len(large)
			if got := transfers.bulk.Load() == 1; got != within {
				t.Fatalf("in reads of %d bytes, after %d: receiving is %t, want %t", size, read, got, within)
			}
		}
		equal(t, "it was seen", transfers.takeReceived(), true)
	}
}

func TestAReplyKnowsItsOwnSize(t *testing.T) {
	withCluster(t, func(f *fixture) {
		conn := f.connect()
		for _, size := range []int{0, hugeReply - 100, hugeReply} {
			f.node.Intercept(func(*fake.Request) (fake.Reply, bool) {
				return fake.Rows(fake.Row{strings.Repeat("x", size)}).WithColumns(fake.Col("name", fake.Text)), true
			})
			result := conn.Do(f.Context(), f.request(writeName, "ada"))
			must(f, result.Err)
			equal(f, "it is huge", result.Huge(), size >= hugeReply)
		}
		equal(f, "no reply is huge", new(Result).Huge(), false)
	})
}

func TestAWriteThatWaitedForRoomOnALostConnectionIsUnsent(t *testing.T) {
	withCluster(t, func(f *fixture) {
		conn := f.connect()
		must(f, conn.Do(f.Context(), f.request(writeName, "ada")).Err)
		conn.hooks.backlog.fill()
		_, done := f.start(conn, f.request(writeName, "ada"))
		f.node.ResetConnections()
		equal(f, "outcome", (<-done).Outcome, detect.Outcome{Failure: detect.Unconnected})
	})
}
