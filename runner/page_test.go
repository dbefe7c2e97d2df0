package runner_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestThePageOnRequestsQuotesItsExamples(t *testing.T) {
	page, err := os.ReadFile("../docs/serving-a-request.md")
	require.NoError(t, err)
	examples, err := os.ReadFile("example_request_test.go")
	require.NoError(t, err)

	blocks := regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(string(page), -1)
	require.NotEmpty(t, blocks)
	for _, block := range blocks {
		code := block[1]
		// The blank lines around it hold a block to whole declarations.
		quoted := strings.Contains(string(examples), "\n\n"+code+"\n")
		assert.True(t, quoted, "this block of the page differs from the examples:\n%s", code)
	}
}
