package session_test

import (
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/cqlguard/cqlguard/session"
)

func TestFromSlogCarriesOverLevelsFieldsAndName(t *testing.T) {
	var (
		out   strings.Builder
		level slog.LevelVar
	)
	withoutTime := func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return a
	}
	theirs := slog.New(slog.NewTextHandler(&out, &slog.HandlerOptions{Level: &level, ReplaceAttr: withoutTime}))
	log := session.FromSlog(theirs.With("app", "shop")).Named("cqlguard").With(zap.String("dc", "ORD"))
	log.Debug("hidden")
	log.Info("a", zap.Duration("took", time.Second), zap.Error(nil))
	log.With(zap.Namespace("host")).Warn("b", zap.Int("n", 3))
	log.Error("c", zap.Error(errors.New("lost")), zap.Strings("hosts", []string{"x"}))
	level.Set(slog.LevelDebug)
	log.Debug("d")
	session.FromSlog(nil).Error("silent")
	equal(t, "the log", out.String(), `level=INFO msg=a app=shop logger=cqlguard dc=ORD took=1s
level=WARN msg=b app=shop logger=cqlguard dc=ORD host.n=3
level=ERROR msg=c app=shop logger=cqlguard dc=ORD error=lost hosts=[x]
level=DEBUG msg=d app=shop logger=cqlguard dc=ORD
`)
}
