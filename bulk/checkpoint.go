package bulk

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
)

// ErrBadCheckpoint means that [ScanConfig.Resume] is damaged, or comes from a scan of another
// table, other columns or another part.
var ErrBadCheckpoint = errors.New("bad checkpoint")

// A checkpoint is the spans that are left, and then a digest of them and of the scan's identity.
const spanSize, digestSize = 16, 12

func encodeCheckpoint(identity string, left []span) string {
	var raw []byte
	for _, s := range left {
		if s.width() > 0 {
			raw = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(raw, s.from), s.to)
		}
	}
	return base64.RawURLEncoding.EncodeToString(append(raw, digest(identity, raw)...))
}

func decodeCheckpoint(identity, checkpoint string, whole span) (left []span, _ error) {
	bad := fmt.Errorf("%w: it is damaged, or belongs to a scan with another Table, Columns, Part or Parts: leave Resume empty to start again",
		ErrBadCheckpoint)
	raw, err := base64.RawURLEncoding.Strict().DecodeString(checkpoint)
	size := len(raw) - digestSize
	if err != nil || size < 0 || size%spanSize != 0 || size > maxParallel*spanSize || !bytes.Equal(raw[size:], digest(identity, raw[:size])) {
		return nil, bad
	}
	for raw = raw[:size]; len(raw) > 0; raw = raw[spanSize:] {
		s := span{binary.BigEndian.Uint64(raw), binary.BigEndian.Uint64(raw[8:])}
		if s.from < whole.from || s.from >= s.to || s.to > whole.to {
			return nil, bad
		}
		left, whole.from = append(left, s), s.to
	}
	return left, nil
}

func digest(identity string, spans []byte) []byte {
	sum := sha256.Sum256(fmt.Appendf(nil, "1 %q %x", identity, spans))
	return sum[:digestSize]
}
