package gocql

import (
	"fmt"
	"log"
	"slices"
	"strings"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// Logger is for sessions whose [ClusterConfig] has none. The default is package log's.
var Logger StdLogger = log.Default()

func (cfg *ClusterConfig) logger() StdLogger {
	if cfg.Logger == nil {
		return Logger
	}
	return cfg.Logger
}

// zapLogger passes the session's warnings to out. A StdLogger has no levels to turn down, so
// it gets nothing of a healthy cluster.
func zapLogger(out StdLogger) *zap.Logger {
	return zap.New(lineCore{LevelEnabler: zap.WarnLevel, out: out})
}

// lineCore writes an entry as one line: the message, and then key=value for each field.
type lineCore struct {
	zapcore.LevelEnabler
	out    StdLogger
	fields []zap.Field
}

func (c lineCore) With(fields []zap.Field) zapcore.Core {
	c.fields = slices.Concat(c.fields, fields)
	return c
}

func (c lineCore) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if !c.Enabled(entry.Level) {
		return checked
	}
	return checked.AddCore(entry, c)
}

func (c lineCore) Write(entry zapcore.Entry, fields []zap.Field) error {
	parts, values := []string{"cqlguard:", entry.Message}, zapcore.NewMapObjectEncoder()
	for _, field := range slices.Concat(c.fields, fields) {
		field.AddTo(values)
		if value, ok := values.Fields[field.Key]; ok {
			parts = append(parts, fmt.Sprintf("%s=%v", field.Key, value))
		}
	}
	c.out.Println(inGocqlsTerms(strings.ReplaceAll(strings.Join(parts, " "), "\n", " ")))
	return nil
}

func (lineCore) Sync() error { return nil }
