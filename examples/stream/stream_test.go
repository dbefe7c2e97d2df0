package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// published has the clip's stretches of speech. The last lasts until the end of its last whole frame.
var published = []string{"1.056 to 1.632 s", "2.880 to 3.232 s", "4.448 to 4.864 s"}

func TestClipAlone(t *testing.T) {
	clip := sileroFile(t, "samples.pcm")
	assert.Equal(t, map[string][]string{clip: published}, findSpeech(t, clip))
}

func TestClipAmongOtherStreams(t *testing.T) {
	const frameBytes = 4 * frameLength
	clip := sileroFile(t, "samples.pcm")
	data, err := os.ReadFile(clip)
	require.NoError(t, err)
	cut := writeAudio(t, data[:40*frameBytes+10]) // it ends within a frame, in the first stretch of speech
	late := writeAudio(t, data[80*frameBytes:])
	empty := writeAudio(t, nil)
	longSilence := writeAudio(t, make([]byte, len(data)+5*frameBytes))
	lateAlone := findSpeech(t, late)[late]
	require.NotEmpty(t, lateAlone)

	want := map[string][]string{clip: published, cut: {"1.056 to 1.280 s"}, late: lateAlone}
	assert.Equal(t, want, findSpeech(t, cut, empty, clip, late, longSilence))
}

// findSpeech runs the command on sim, and returns the stretches that it prints for each file.
func findSpeech(t *testing.T, paths ...string) map[string][]string {
	t.Helper()
	var stdout strings.Builder
	require.NoError(t, run(t.Context(), "sim", sileroFile(t, "model.onnx"), paths, &stdout))
	stretches := map[string][]string{}
	for line := range strings.Lines(stdout.String()) {
		path, stretch, _ := strings.Cut(strings.TrimSpace(line), ": ")
		stretches[path] = append(stretches[path], stretch)
	}
	return stretches
}

func sileroFile(t *testing.T, name string) string {
	t.Helper()
	folder := os.Getenv("REPRISE_TEST_ONNX")
	if folder == "" {
		t.Skip("REPRISE_TEST_ONNX does not name the folder with the ONNX test data")
	}
	return filepath.Join(folder, "models", "silero-vad", name)
}

func writeAudio(t *testing.T, data []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "audio.pcm")
	require.NoError(t, os.WriteFile(path, data, 0o600))
	return path
}
