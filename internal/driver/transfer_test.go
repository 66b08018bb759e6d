package driver

import (
	"encoding/binary"
	"slices"
	"testing"
)

func TestALargeReplyIsFollowedHoweverItIsSplit(t *testing.T) {
	frame := func(size int) []byte {
		return append(binary.BigEndian.AppendUint32([]byte{responseV4, 0, 0, 1, 8}, uint32(size)), make([]byte, size)...)
	}
	before, large := slices.Concat(frame(0), frame(largeFrame-1)), frame(largeFrame)
	stream := slices.Concat(before, large, frame(3))
	for _, size := range []int{1, 4, frameHeaderSize, 4096, len(stream)} {
		var transfers transfers
		read := 0
		for part := range slices.Chunk(stream, size) {
			transfers.read(part)
			read += len(part)
			within := read >= len(before)+frameHeaderSize && read < len(before)+len(large)
			if got := transfers.active.Load() == 1; got != within {
				t.Fatalf("in reads of %d bytes, after %d: receiving is %t, want %t", size, read, got, within)
			}
		}
		equal(t, "it was seen", transfers.takeReceived(), true)
	}
}
