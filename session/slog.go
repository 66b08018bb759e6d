package session

import (
	"context"
	"log/slog"
	"maps"
	"slices"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// FromSlog returns a logger that writes to l, for [Config.Logger] and the Logger of
// any other config in this library. l's handler decides which levels are logged. Fields
// become attributes, and the logger's name is the attribute "logger". Nil is silent.
func FromSlog(l *slog.Logger) *zap.Logger {
	if l == nil {
		return zap.NewNop()
	}
	return zap.New(&slogCore{handler: l.Handler()}, zap.AddCaller())
}

type slogCore struct {
	handler slog.Handler
	// Kept here and not in the handler, where a namespace would take in the logger's name.
	fields []zapcore.Field
}

func (c *slogCore) Enabled(level zapcore.Level) bool {
	return c.handler.Enabled(context.Background(), slogLevel(level))
}

func (c *slogCore) With(fields []zapcore.Field) zapcore.Core {
	return &slogCore{c.handler, slices.Concat(c.fields, fields)}
}

func (c *slogCore) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if !c.Enabled(entry.Level) {
		return checked
	}
	return checked.AddCore(entry, c)
}

func (c *slogCore) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	record := slog.NewRecord(entry.Time, slogLevel(entry.Level), entry.Message, entry.Caller.PC)
	if entry.LoggerName != "" {
		record.AddAttrs(slog.String("logger", entry.LoggerName))
	}
	record.AddAttrs(slogAttrs(slices.Concat(c.fields, fields))...)
	return c.handler.Handle(context.Background(), record)
}

// Sync has nothing to do, for a slog.Handler cannot be flushed.
func (*slogCore) Sync() error { return nil }

func slogLevel(level zapcore.Level) slog.Level {
	switch {
	case level < zapcore.InfoLevel:
		return slog.LevelDebug
	case level == zapcore.InfoLevel:
		return slog.LevelInfo
	case level == zapcore.WarnLevel:
		return slog.LevelWarn
	default:
		return slog.LevelError
	}
}

func slogAttrs(fields []zapcore.Field) (attrs []slog.Attr) {
	for i, field := range fields {
		if field.Type == zapcore.NamespaceType {
			return append(attrs, slog.GroupAttrs(field.Key, slogAttrs(fields[i+1:])...))
		}
		// One field can give several keys or none, and only zap knows all its types.
		encoder := zapcore.NewMapObjectEncoder()
		field.AddTo(encoder)
		for _, key := range slices.Sorted(maps.Keys(encoder.Fields)) {
			attrs = append(attrs, slog.Any(key, encoder.Fields[key]))
		}
	}
	return attrs
}
