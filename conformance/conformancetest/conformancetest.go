// Package conformancetest joins a backend to the conformance suite under go test.
package conformancetest

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/samber/lo"

	"github.com/reprise/reprise/conformance"
)

// Run runs each case as a subtest, so -run selects among them, as in
// -run TestConformance/pool/. It sets cfg.ChildArgs to run the calling test again.
func Run(t *testing.T, cfg conformance.Config) {
	t.Helper()
	if err := cfg.Validate(); err != nil {
		t.Fatal(err)
	}
	names := conformance.List(cfg)
	soak := cfg.Soak
	if len(names) == 0 {
		t.Fatalf("no case matches %q", cfg.Run)
	}
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			cfg.Run = regexp.MustCompile(exactly(name))
			cfg.ChildArgs = []string{"-test.run=" + only(t.Name())}
			cfg.Soak = lo.Ternary(strings.HasPrefix(name, "soak/"), soak, 0)
			library, isRequired := strings.CutPrefix(name, "require/")
			cfg.Require = lo.Ternary(isRequired, []string{library}, nil)
			report, err := conformance.Run(t.Context(), cfg)
			if err != nil {
				t.Fatal(err)
			}
			var skips []string
			for _, c := range report.Cases {
				text := fmt.Sprintf("on %s:%d: %s", report.Backend, c.Device, c.Reason)
				switch c.Status {
				case conformance.Fail:
					t.Error(text)
				case conformance.Skip:
					skips = append(skips, text)
				}
			}
			if len(skips) > 0 && len(skips) == len(report.Cases) {
				t.Skip(strings.Join(skips, "; "))
			}
		})
	}
}

func exactly(name string) string { return "^" + regexp.QuoteMeta(name) + "$" }

// only returns the -test.run pattern for one test.
func only(test string) string {
	levels := strings.Split(test, "/")
	for i, level := range levels {
		levels[i] = exactly(level)
	}
	return strings.Join(levels, "/")
}
