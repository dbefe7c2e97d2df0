package main

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/conformance"
	"github.com/reprise/reprise/platform/driver"
)

// Most backends would call conformancetest.Run. This test reads the report itself, to
// see that nothing but what needs ops or another library is skipped.
func TestConformance(t *testing.T) {
	report, err := conformance.Run(t.Context(), conformance.Config{
		Driver:    func() driver.Driver { return abacus{} },
		Code:      suiteCode,
		Devices:   []int{0},
		ChildArgs: []string{"-test.run=^TestConformance$"},
	})
	require.NoError(t, err)
	for _, c := range report.Cases {
		want := conformance.Pass
		if regexp.MustCompile("all that ops has|other libraries' memory|library of").MatchString(c.Reason) {
			want = conformance.Skip
		}
		assert.Equal(t, want, c.Status, "%s: %s", c.Name, c.Reason)
	}
}
