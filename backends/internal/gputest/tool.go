package gputest

import (
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/platform/driver"
)

//go:embed testdata/tool.c
var toolSource string

// A Tool is a profiler's library that takes ranges, as NVTX or as ROCTx.
type Tool struct{ Path string }

// BuildTool compiles testdata/tool.c to a file of that name, in a folder of its own.
func BuildTool(t *testing.T, file string, flags ...string) Tool {
	t.Helper()
	tool := Tool{filepath.Join(t.TempDir(), file)}
	logFlag := fmt.Sprintf("-DLOG=%q", tool.log())
	cmd := exec.Command("gcc", append(flags, "-shared", "-fPIC", logFlag, "-o", tool.Path, "-xc", "-")...)
	cmd.Stdin = strings.NewReader(toolSource)
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, string(output))
	return tool
}

func (tool Tool) log() string { return tool.Path + ".log" }

// Hears asserts that the tracer's spans reach the tool, though they overlap and change goroutines.
func (tool Tool) Hears(t *testing.T, tracer driver.Tracer) {
	t.Helper()
	require.NotNil(t, tracer)
	first := tracer.Begin("first of two"[:5])
	second := tracer.Begin("")
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		tracer.End(first)
	}()
	<-ended
	tracer.End(second)

	log, err := os.ReadFile(tool.log())
	require.NoError(t, err)
	assert.NotEqual(t, first, second)
	assert.Contains(t, string(log), fmt.Sprintf("begin %x first\nbegin %x \nend %[1]x\nend %[2]x\n", first, second))
}
