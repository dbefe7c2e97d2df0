package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/samber/lo"
)

// listings are the files in a module's api folder.
type listings struct {
	released []string // the lines of every release*.txt
	next     []string
	nextFile string
}

func readListings(dir string) (listings, error) {
	folder := filepath.Join(dir, "api")
	entries, err := os.ReadDir(folder)
	if err != nil {
		return listings{}, err
	}
	l := listings{nextFile: filepath.Join(folder, "next.txt")}
	for _, entry := range entries {
		name := entry.Name()
		if filepath.Ext(name) != ".txt" {
			continue
		}
		text, err := os.ReadFile(filepath.Join(folder, name))
		if err != nil {
			return listings{}, err
		}
		lines := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
		switch {
		case name == "next.txt":
			l.next = lines
		case strings.HasPrefix(name, "release"):
			l.released = append(l.released, lines...)
		default:
			return listings{}, fmt.Errorf("api/%s is neither next.txt nor release*.txt", name)
		}
	}
	return l, nil
}

// check fails unless current is exactly what the listings say.
func (l listings) check(current []string) error {
	unrecorded, stale := lo.Difference(l.additions(current), l.next)
	return errors.Join(
		l.breaks(current),
		complaint(`These are in no listing. If they are meant to be public, run "make api-record":`, "+", unrecorded),
		complaint(`These are in api/next.txt, but are not additions. Run "make api-record":`, "-", stale),
	)
}

// record writes the additions to next.txt, unless something that was released is broken.
func (l listings) record(current []string) error {
	err := l.breaks(current)
	if err != nil {
		return err
	}
	var text strings.Builder
	for _, line := range l.additions(current) {
		text.WriteString(line + "\n")
	}
	return os.WriteFile(l.nextFile, []byte(text.String()), 0o644)
}

func (l listings) additions(current []string) []string {
	return lo.Without(current, l.released...)
}

// breaks reports the released lines that no longer hold.
func (l listings) breaks(current []string) error {
	// A method of T is also one of *T, and a constraint that permits ~T also permits T.
	implied := strings.NewReplacer(", method (", ", method (*", ", permits ~", ", permits ")
	holds := lo.FlatMap(current, func(line string, _ int) []string { return []string{line, implied.Replace(line)} })
	broken := lo.Without(l.released, holds...)
	return complaint("These were released, and have been removed or changed. Restore them:", "-", broken)
}

// complaint returns an error that shows the lines, or nil if there are none.
func complaint(heading, sign string, lines []string) error {
	if len(lines) == 0 {
		return nil
	}
	separator := "\n" + sign + " "
	return errors.New(heading + separator + strings.Join(lines, separator))
}
