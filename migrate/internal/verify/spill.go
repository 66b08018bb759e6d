package verify

import (
	"bufio"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"os"

	"github.com/cqlguard/cqlguard/migrate/internal/source"
)

const (
	rowsPerPart = 20_000
	maxParts    = 256 // each is an open file
)

type digest [16]byte

// spill holds the keys and digests of one side's rows on disk. The two databases sort rows
// differently, so a key's hash picks its part, and one part at a time is compared in memory.
type spill struct {
	files   []*os.File
	writers []*bufio.Writer
	rows    int64
}

// partsFor leaves room for an estimate that is too low.
func partsFor(estimatedRows int64) int { return int(min(16+estimatedRows/rowsPerPart, maxParts)) }

func newSpill(parts int) (*spill, error) {
	s := new(spill)
	for range parts {
		file, err := os.CreateTemp("", "cqlguard-verify-")
		if err != nil {
			s.close()
			return nil, err
		}
		_ = os.Remove(file.Name()) // so that no key outlasts a kill, where the system allows it
		s.files, s.writers = append(s.files, file), append(s.writers, bufio.NewWriter(file))
	}
	return s, nil
}

func (s *spill) close() {
	for _, file := range s.files {
		_ = file.Close()
		_ = os.Remove(file.Name())
	}
}

func (s *spill) add(key string, r source.Row) error {
	s.rows++
	sum := sha256.Sum256([]byte(r.Encode()))
	record := append(append(binary.AppendUvarint(nil, uint64(len(key))), key...), sum[:len(digest{})]...)
	_, err := s.writers[crc32.ChecksumIEEE([]byte(key))%uint32(len(s.writers))].Write(record)
	return err
}

func (s *spill) each(part int, see func(key string, d digest) error) error {
	if err := s.writers[part].Flush(); err != nil {
		return err
	}
	if _, err := s.files[part].Seek(0, io.SeekStart); err != nil {
		return err
	}
	for r := bufio.NewReader(s.files[part]); ; {
		size, err := binary.ReadUvarint(r)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		record := make([]byte, int(size)+len(digest{}))
		if _, err = io.ReadFull(r, record); err == nil {
			err = see(string(record[:size]), digest(record[size:]))
		}
		if err != nil {
			return err
		}
	}
}

// differing calls see with each key that is on one side only, or has another digest on the other.
func differing(a, b *spill, see func(key string) error) error {
	for part := range a.files {
		rest := make(map[string]digest)
		if err := a.each(part, func(key string, d digest) error { rest[key] = d; return nil }); err != nil {
			return err
		}
		err := b.each(part, func(key string, d digest) error {
			other, has := rest[key]
			if delete(rest, key); has && other == d {
				return nil
			}
			return see(key)
		})
		for key := range rest {
			if err == nil {
				err = see(key)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}
