package conformance

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/runner"
)

// expect fails the case, and ends its goroutine, unless the condition holds.
func (t *caseEnv) expect(condition bool, format string, args ...any) {
	if condition {
		return
	}
	reason := caseLine() + ": " + fmt.Sprintf(format, args...)
	if cause := context.Cause(t.ctx); cause != nil {
		// The case may see that its time is up before the harness does.
		reason = cause.Error() + ": " + reason
	}
	t.setResult(Fail, reason)
	runtime.Goexit()
}

// caseLine returns the innermost line on the stack that is in a file of cases.
func caseLine() string {
	for skip := 2; ; skip++ {
		_, file, line, ok := runtime.Caller(skip)
		if !ok {
			return "the harness"
		}
		name := filepath.Base(file)
		if strings.HasPrefix(name, "case_") {
			return fmt.Sprintf("%s:%d", name, line)
		}
	}
}

func (t *caseEnv) noError(err error) { t.expect(err == nil, "%v", err) }

// errorIs expects an error of that kind, whose message has all the words.
func (t *caseEnv) errorIs(err, kind error, words ...string) {
	t.expect(errors.Is(err, kind), "want the error %q, got: %v", kind, err)
	t.errorContains(err, words...)
}

func (t *caseEnv) errorContains(err error, words ...string) {
	t.expect(err != nil, "want an error, got none")
	for _, word := range words {
		t.expect(strings.Contains(err.Error(), word), "the error does not say %q: %v", word, err)
	}
}

// expectValues downloads x, and expects exactly these values.
func (t *caseEnv) expectValues(x *platform.Tensor, want ...float32) {
	t.expectValuesOn(t.stream, x, want...)
}

func (t *caseEnv) expectValuesOn(s *platform.Stream, x *platform.Tensor, want ...float32) {
	expectEqual(t, read[float32](t, s, x), want)
}

func expectEqual[T comparable](t *caseEnv, got, want []T) {
	if slices.Equal(got, want) {
		return
	}
	t.expect(len(got) == len(want) && len(got) > 16,
		"got %v, want %v", got[:min(len(got), 16)], want[:min(len(want), 16)])
	for i := range got {
		t.expect(got[i] == want[i], "element %d of %d is %v, want %v", i, len(got), got[i], want[i])
	}
}

// expectCounts expects these counts of a runner. One on a backend without graphs must
// instead have captured nothing.
func (t *caseEnv) expectCounts(r *runner.Runner, captures, failed, hits int) {
	if t.caps.Graphs == nil {
		captures, failed, hits = 0, 0, 0
	}
	got := r.Stats()
	t.expect(got.Captures == captures && got.Failed == failed && got.Hits == hits,
		"captures, failed and hits are %d, %d, %d; want %d, %d, %d",
		got.Captures, got.Failed, got.Hits, captures, failed, hits)
}
