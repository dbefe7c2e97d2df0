package pass

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/reprise/reprise/platform/ir"
)

// A dumper writes the stages of one graph.
type dumper struct {
	cfg    *Config
	serial int64
	step   int
	dumped int // the step after the last that was dumped
}

func (d *dumper) dumpIfAsked(g *ir.Graph, stage string) {
	if d.dumped <= d.step && slices.Contains(d.cfg.DumpStages, keyword(stage)) {
		d.dump(g, stage)
	}
}

// dump only warns of a failure, since a full disk is no reason to stop serving.
func (d *dumper) dump(g *ir.Graph, stage string) {
	d.dumped = d.step + 1
	for _, file := range []struct{ extension, text string }{{"txt", g.Text()}, {"dot", g.DOT()}} {
		path, err := d.write(g.Name, stage, file.extension, file.text)
		if err != nil {
			d.cfg.Logger.Warn("a graph was not dumped", "graph", g.Name, "stage", stage, "error", err)
			return
		}
		d.cfg.Logger.Info("dumped a graph", "graph", g.Name, "stage", stage, "path", path)
	}
}

// write never replaces a file, which may be another runner's or an earlier run's.
func (d *dumper) write(graph, stage, extension, text string) (string, error) {
	if err := os.MkdirAll(d.cfg.DumpDir, 0o755); err != nil {
		return "", err
	}
	rank := ""
	if d.cfg.WorldSize > 1 {
		rank = fmt.Sprint(".rank", d.cfg.Rank)
	}
	suffix := fmt.Sprintf("%02d-%s.%s", d.step, safeFileName(stage), extension)
	for ; ; d.serial++ {
		name := fmt.Sprintf("%s.%d%s.%s", safeFileName(graph), d.serial, rank, suffix)
		path := filepath.Join(d.cfg.DumpDir, name)
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
		if errors.Is(err, fs.ErrExist) {
			continue
		}
		if err != nil {
			return "", err
		}
		_, err = file.WriteString(text)
		return path, errors.Join(err, file.Close())
	}
}

// safeFileName turns a user's name into a short part of a file's name.
func safeFileName(name string) string {
	safe := strings.Map(func(r rune) rune {
		if r == '-' || '0' <= r && r <= '9' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' {
			return r
		}
		return '_'
	}, cmp.Or(name, "graph"))
	return safe[:min(len(safe), 64)]
}
