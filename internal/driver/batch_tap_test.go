package driver

import (
	"bytes"
	"slices"
	"testing"

	"github.com/gocql/gocql"
)

func TestTheTapReadsWarningsHoweverTheyArrive(t *testing.T) {
	const stream, warned = 7, "\x00\x02\x00\x03big\x00\x04wide\x00\x00\x00\x01"
	snappy := gocql.SnappyCompressor{}
	compressed, _ := snappy.Encode([]byte(warned))
	frame := func(h frameHeader, flags byte, body []byte) []byte {
		var b bytes.Buffer
		_ = writeFrame(&b, h, body)
		b.Bytes()[1] = flags
		return b.Bytes()
	}
	for name, tc := range map[string]struct {
		flags byte
		body  []byte
		want  []string
	}{
		"plain":      {flagWarnings, []byte(warned), []string{"big", "wide"}},
		"compressed": {flagWarnings | flagCompressed, compressed, []string{"big", "wide"}},
		"cut short":  {flagWarnings, []byte(warned[:10]), []string{"big"}},
		"no id":      {flagWarnings | flagTraced, []byte("\x00"), nil},
		"damaged":    {flagWarnings | flagCompressed, []byte("\xff"), nil},
	} {
		var tap batchTap
		batch := new(tappedBatch)
		tap.announce(batch)
		tap.sending(frame(frameHeader{requestV4, stream, opBatch}, 0, nil))
		other := []byte("\x00\x01\x00\x05other")
		for _, b := range slices.Concat(
			frame(frameHeader{responseV4, stream + 1, opReady}, 0, nil),
			frame(frameHeader{responseV4, stream + 2, opResult}, flagWarnings, other),
			frame(frameHeader{responseV4, stream, opResult}, tc.flags, tc.body),
			frame(frameHeader{responseV4, stream, opResult}, flagWarnings, other), // the stream's next use
		) {
			tap.read([]byte{b})
		}
		if got := batch.warned.Load().warnings(snappy); !slices.Equal(got, tc.want) {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}
