// Package settings resolves a setting from its config field or, failing that,
// its environment variable.
package settings

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/reprise/reprise/platform/kernel"
)

// The environment variables.
const (
	Backend     = "REPRISE_BACKEND"
	Capture     = "REPRISE_CAPTURE"
	SyncCheck   = "REPRISE_SYNC_CHECK"
	LibraryPath = "REPRISE_LIBRARY_PATH"
	CacheDir    = "REPRISE_CACHE_DIR"
	DumpDir     = "REPRISE_DUMP_DIR"
	DumpStages  = "REPRISE_DUMP_STAGES"

	SyncStrict     = "REPRISE_SYNC_STRICT"
	LaunchLog      = "REPRISE_LAUNCH_LOG"
	LaunchLogSize  = "REPRISE_LAUNCH_LOG_SIZE"
	LaunchStacks   = "REPRISE_LAUNCH_STACKS"
	StoredFailures = "REPRISE_STORED_FAILURES"
	SyncLaunches   = "REPRISE_SYNC_LAUNCHES"
)

// Text returns configured, or the variable's value if that is empty.
func Text(variable, configured string) string {
	return cmp.Or(configured, trim(os.Getenv(variable)))
}

// trim drops the space around a value, with the carriage return and the byte order mark that
// an env file from Windows leaves there.
func trim(value string) string {
	return strings.TrimFunc(value, func(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' })
}

// Keyword returns one of choices, or "" if the setting is unset. what names the
// setting in an error about the configured value.
func Keyword[K ~string](variable, what string, configured K, choices ...K) (K, error) {
	if strings.TrimSpace(string(configured)) != "" {
		return Parse(what, configured, choices...)
	}
	return Parse(variable, K(os.Getenv(variable)), choices...)
}

// Switch returns "on" or "off", which may also be spelt as 1 and 0, or true and false.
func Switch[K ~string](variable, what string, configured, unset K) (K, error) {
	switch word, err := Keyword(variable, what, configured, "on", "off", "1", "0", "true", "false"); word {
	case "":
		return unset, err
	case "on", "1", "true":
		return "on", nil
	default:
		return "off", nil
	}
}

// Count returns a number from 1 to limit. A configured 0 is unset.
func Count(variable, what string, configured, unset, limit int) (int, error) {
	text := strconv.Itoa(configured)
	if configured == 0 {
		what = variable
		text = cmp.Or(trim(os.Getenv(variable)), strconv.Itoa(unset))
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 || n > limit {
		return 0, fmt.Errorf("%w: %s is %q; it must be a whole number from 1 to %d",
			kernel.ErrInvalid, what, text, limit)
	}
	return n, nil
}

// Parse returns the one of choices that value spells, ignoring letter case and
// surrounding space, or "" if it is blank.
func Parse[K ~string](what string, value K, choices ...K) (K, error) {
	word := K(strings.ToLower(trim(string(value))))
	if word == "" || slices.Contains(choices, word) {
		return word, nil
	}
	return "", fmt.Errorf("%w: %s is %q; it must be one of %v", kernel.ErrInvalid, what, value, choices)
}

// Keywords parses each of values, and leaves the blank ones out.
func Keywords(what string, values []string, choices ...string) (words []string, _ error) {
	for _, value := range values {
		word, err := Parse(what, value, choices...)
		if err != nil {
			return nil, err
		}
		if word != "" {
			words = append(words, word)
		}
	}
	return words, nil
}

// Paths returns configured or, if that is empty, the folders that the variable
// lists. A blank entry does not stand for the working folder.
func Paths(variable string, configured []string) []string {
	if len(configured) == 0 {
		configured = filepath.SplitList(trim(os.Getenv(variable)))
	}
	return slices.DeleteFunc(slices.Clone(configured), func(dir string) bool { return strings.TrimSpace(dir) == "" })
}
