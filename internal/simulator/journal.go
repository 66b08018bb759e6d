package simulator

import (
	"fmt"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// journal is a run's clock, and in a replay its log.
type journal struct {
	enabled bool

	mu    sync.Mutex
	zero  time.Time // when calls begin; until they do, when the run began
	lines []journalLine
}

type journalLine struct {
	at   time.Time
	text string
}

func (j *journal) setZero() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.zero = time.Now()
}

func (j *journal) now() time.Duration {
	j.mu.Lock()
	defer j.mu.Unlock()
	return time.Since(j.zero)
}

func (j *journal) add(format string, args ...any) {
	if !j.enabled {
		return
	}
	line := journalLine{time.Now(), strings.TrimSpace(fmt.Sprintf(format, args...))}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lines = append(j.lines, line)
}

// Write takes one line from a logger.
func (j *journal) Write(line []byte) (int, error) {
	j.add("%s", line)
	return len(line), nil
}

func (j *journal) logger(process int) *zap.Logger {
	if !j.enabled {
		return zap.NewNop()
	}
	encoder := zapcore.NewConsoleEncoder(zapcore.EncoderConfig{
		NameKey: "name", MessageKey: "message", ConsoleSeparator: " ", EncodeDuration: zapcore.StringDurationEncoder,
	})
	return zap.New(zapcore.NewCore(encoder, zapcore.AddSync(j), zap.DebugLevel)).Named(fmt.Sprint("p", process))
}

func (j *journal) String() string {
	var b strings.Builder
	for _, line := range j.lines {
		fmt.Fprintf(&b, "%8.3f %s\n", line.at.Sub(j.zero).Seconds(), line.text)
	}
	return b.String()
}
