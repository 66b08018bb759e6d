package health

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const (
	recordSuffix = ".cqlguard-health"
	recordSize   = 512
	maxSiblings  = 1024
	// frozenTicks is how many of the reader's ticks a record may go unchanged before its
	// writer counts as frozen.
	frozenTicks = int(3 * time.Second / tick)
)

// group is this process's membership of a directory of siblings.
//
// Each member keeps one file there, holds a lock on it and rewrites it every tick. The
// kernel drops the lock however the process ends. So an unlocked file belongs to a dead
// member, and a locked file that stops changing belongs to a frozen one. Clocks and
// process ids are not used, because containers share neither.
type group struct {
	dir, name string
	file      *os.File // nil while it cannot be written
	beat      uint64
	seen      map[string]lastSeen // by file name
}

// record is the content of a member's file.
type record struct {
	member
	Beat uint64 `json:"beat"`
}

type lastSeen struct {
	record
	unchangedTicks int
}

func joinGroup(dir string, self memberStatus) (*group, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	g := &group{dir: dir, name: fmt.Sprintf("%d-%s%s", os.Getpid(), rand.Text()[:8], recordSuffix)}
	return g, g.publish(self)
}

func (g *group) path() string { return filepath.Join(g.dir, g.name) }

// publish rewrites this member's file, and recreates it if something deleted it.
// A member that cannot write, as on a full disk, leaves the group until it can.
// Otherwise its siblings would take it for frozen.
func (g *group) publish(self memberStatus) error {
	err := g.write(self)
	if err != nil {
		g.leave()
	}
	return err
}

func (g *group) write(self memberStatus) error {
	g.beat++
	content, err := record{member{os.Getpid(), self}, g.beat}.encode()
	if err != nil {
		return err
	}
	if _, err := os.Lstat(g.path()); err != nil || g.file == nil {
		g.leave()
		if err := g.create(); err != nil {
			return err
		}
	}
	_, err = g.file.WriteAt(content, 0)
	return err
}

// create locks the file while it is still empty. Siblings ignore an empty file, so they
// cannot delete it as a dead member's before it is locked.
func (g *group) create() error {
	if err := os.MkdirAll(g.dir, 0o750); err != nil {
		return err
	}
	file, err := os.OpenFile(g.path(), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o640)
	if err != nil {
		return err
	}
	if err := lockFile(file); err != nil {
		return errors.Join(err, file.Close(), os.Remove(g.path()))
	}
	g.file = file
	return nil
}

// leave ignores errors, because siblings delete a file that has lost its lock.
func (g *group) leave() {
	os.Remove(g.path())
	if g.file != nil {
		g.file.Close()
		g.file = nil
	}
}

// siblings reads the other members' files. Call it once per tick.
func (g *group) siblings() ([]member, error) {
	entries, err := os.ReadDir(g.dir)
	var members []member
	seen := make(map[string]lastSeen, len(g.seen))
	for _, entry := range entries {
		name := entry.Name()
		if name == g.name || !strings.HasSuffix(name, recordSuffix) || !entry.Type().IsRegular() || len(members) == maxSiblings {
			continue
		}
		s, alive, unreadable := g.readMember(name)
		if err = cmp.Or(err, unreadable); !alive {
			continue
		}
		seen[name] = s
		if s.unchangedTicks >= frozenTicks {
			s.memberStatus = memberStatus{State: Unhealthy, Reason: reasonFrozen, Impaired: true}
		}
		members = append(members, s.member)
	}
	g.seen = seen
	return members, err
}

// readMember returns the last valid record of the named file, if a live member owns it.
func (g *group) readMember(name string) (s lastSeen, alive bool, err error) {
	s, known := g.seen[name]
	path := filepath.Join(g.dir, name)
	file, err := os.OpenFile(path, openSafely, 0)
	if errors.Is(err, os.ErrNotExist) {
		return s, false, nil
	} else if err != nil {
		return s, known, err
	}
	defer file.Close()
	content := make([]byte, recordSize)
	n, _ := file.ReadAt(content, 0) // a short read fails the checksum
	switch latest, valid := decodeRecord(content[:n]); {
	case !valid && !known:
		return s, false, nil
	case !isLocked(file):
		os.Remove(path)
		return s, false, nil
	case valid && latest.Beat != s.Beat:
		return lastSeen{record: latest}, true, nil
	default:
		s.unchangedTicks++
		return s, true, nil
	}
}

// encode gives a checksum and JSON, padded so that each write overwrites all of the last.
func (r record) encode() ([]byte, error) {
	body, err := json.Marshal(r)
	return fmt.Appendf(nil, "%-*s", recordSize, checksum(body)+" "+string(body)), err
}

func decodeRecord(content []byte) (r record, valid bool) {
	sum, body, _ := bytes.Cut(bytes.TrimSpace(content), []byte(" "))
	valid = string(sum) == checksum(body) && json.Unmarshal(body, &r) == nil
	return r, valid
}

func checksum(body []byte) string { return fmt.Sprintf("%08x", crc32.ChecksumIEEE(body)) }
