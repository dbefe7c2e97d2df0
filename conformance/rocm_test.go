//go:build rocm && cgo

package conformance

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/reprise/reprise/backends/rocm"
	"github.com/reprise/reprise/platform/driver"
)

func TestStandInRunsAThousandRandomBranchedSteps(t *testing.T) {
	if os.Getenv("REPRISE_TEST_STANDIN") == "" {
		t.Skip("this test needs the HIP stand-in; run make test-rocm")
	}
	cfg := Config{Driver: func() driver.Driver { return rocm.New(rocm.Config{}) }, Timeout: 5 * time.Minute}
	result := cfg.runHere(t.Context(), define("", func(t *caseEnv) { randomBranches(t, 1000) }), 0)
	assert.Equal(t, Result{Status: Pass}, result)
}
