package conformance

import (
	"context"
	"log/slog"
	"sync"
)

// A logbook is a log handler that keeps what it is told.
type logbook struct {
	mu      sync.Mutex
	records []slog.Record
}

func (*logbook) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelInfo }

func (l *logbook) WithAttrs([]slog.Attr) slog.Handler { return l }

func (l *logbook) WithGroup(string) slog.Handler { return l }

func (l *logbook) Handle(_ context.Context, r slog.Record) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.records = append(l.records, r.Clone())
	return nil
}

// at returns the text of each record of that level.
func (l *logbook) at(level slog.Level) []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	var lines []string
	for _, r := range l.records {
		if r.Level == level {
			line := r.Message
			r.Attrs(func(a slog.Attr) bool {
				line += " " + a.String()
				return true
			})
			lines = append(lines, line)
		}
	}
	return lines
}
