//go:build cgo && (cuda || rocm)

package gpu

/*
#cgo CFLAGS: -std=gnu11 -Wall
#cgo LDFLAGS: -ldl -pthread
#include "library.h"
*/
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"unsafe"

	"github.com/reprise/reprise/platform/driver"
)

// A table is an open library. One that has been accepted is never closed: vendors' libraries start
// threads, and do not survive being unloaded.
type table struct {
	handle  C.gpu_handle
	api     C.gpu_api
	symbols [C.GPU_FUNCTION_COUNT]string
	codes   map[int]Code
	// path is the file that the loader chose.
	path string
	// missing names a required symbol that the library lacks, if any.
	missing string
}

// cString returns s as C wants it, in Go memory.
func cString(s string) *C.char { return (*C.char)(unsafe.Pointer(unsafe.StringData(s + "\x00"))) }

func dlopen(path string) (C.gpu_handle, error) {
	var reason [512]C.char
	handle := C.gpu_open(cString(path), &reason[0], C.size_t(len(reason)))
	if handle == 0 {
		return 0, errors.New(C.GoString(&reason[0]))
	}
	return handle, nil
}

func (l Library) open(path string) (*table, error) {
	handle, err := dlopen(path)
	if err != nil {
		return nil, err
	}
	t := &table{handle: handle, codes: l.Codes, path: C.GoString(C.gpu_file(handle))}
	handles := []C.gpu_handle{handle}
	if l.Companions != "" {
		companions, _ := filepath.Glob(filepath.Join(filepath.Dir(t.path), l.Companions))
		for _, companion := range companions {
			handle, err := dlopen(companion)
			if err == nil { // a failure matters only if a symbol is then missing
				handles = append(handles, handle)
			}
		}
	}
	for i := range t.symbols {
		name := C.GoString(C.gpu_function_name(C.int(i)))
		symbol, required := l.Symbols[name]
		if !required {
			symbol = l.Optional[name]
		}
		t.symbols[i] = symbol
		for _, handle := range handles {
			if symbol != "" && !t.has(i) {
				t.api.functions[i] = C.gpu_symbol(handle, cString(symbol))
			}
		}
		if required && !t.has(i) && t.missing == "" {
			t.missing = symbol
		}
	}
	return t, nil
}

func (t *table) has(function int) bool { return t.api.functions[function] != 0 }

// checkSymbols returns an error if the library lacks a required symbol.
func (t *table) checkSymbols() error {
	if t.missing != "" {
		return fmt.Errorf("it has no %s", t.missing)
	}
	return nil
}

// failure turns a status into an error, for a library that has its own Codes.
func (t *table) failure(status C.gpu_status) error {
	if status.code == 0 {
		return nil
	}
	known := t.codes[int(status.code)]
	text := cmp.Or(known.Name, "failed")
	if known.Advice != "" {
		text += "; " + known.Advice
	}
	return &driver.Error{Call: t.symbols[status.function], Code: int(status.code), Text: text, Kind: known.Kind}
}

// find tries each candidate in turn, until one opens and is accepted.
func (l Library) find(userDirs []string, accept func(*table) error) searchLog {
	if l.Variable != "" && os.Getenv(l.Variable) == "" {
		return searchLog{{"$" + l.Variable, errUnset}}
	}
	var tried searchLog
	for queue := l.candidates(userDirs); len(queue) > 0; queue = queue[1:] {
		candidate := queue[0]
		if tried.includes(candidate) {
			continue
		}
		t, err := l.open(candidate)
		outcome := attempt{candidate, err}
		if err == nil {
			outcome = tried.try(candidate, t, accept)
			l.unloadRejected(t, outcome.err == nil)
		}
		tried = append(tried, outcome)
		if outcome.err == nil {
			break
		}
		// The loader stops at the first file of a bare name, or at a library of that name that is already open.
		// So the rest of its folders have to be searched by hand.
		if slices.Contains(l.Files, candidate) && outcome.outcome() != notFound {
			queue = slices.Insert(queue, 1, onSystemPath(candidate)...)
		}
	}
	return tried
}

// try passes the library that a candidate opened to accept, unless that file has been tried already. If accept
// rejects it, the attempt names the file instead of the candidate.
func (t searchLog) try(candidate string, opened *table, accept func(*table) error) attempt {
	if t.includes(opened.path) {
		return attempt{candidate, fmt.Errorf("it is %s again", opened.path)}
	}
	if err := accept(opened); err != nil {
		return attempt{opened.path, err}
	}
	return attempt{candidate, nil}
}

// load returns the first candidate that has every symbol.
func (l Library) load(userDirs []string) (found *table, _ error) {
	tried := l.find(userDirs, func(t *table) error {
		found = t
		return t.checkSymbols()
	})
	if err := tried.err(); err != nil {
		return nil, l.notFound(err)
	}
	return found, nil
}

// survey is find, with the outcome as a report.
func (l Library) survey(userDirs []string, accept func(*table) error) driver.Library {
	var found *table
	tried := l.find(userDirs, func(t *table) error {
		err := accept(t)
		if err == nil {
			found = t
		}
		return err
	})
	report := tried.report(l)
	if found != nil {
		found.identify(&report, found.ownVersion())
	}
	return report
}

// notFound is the error for an optional library that was asked for, given where it was looked for.
func (l Library) notFound(tried error) error {
	return fmt.Errorf("%w: %s was not found; install it, or name its folder in REPRISE_LIBRARY_PATH (%w)",
		driver.ErrUnsupported, l.Name, tried)
}
