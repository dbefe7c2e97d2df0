// Package tutorial holds the programs of docs/tutorial.md, and the tests that keep that page true.
package tutorial

import (
	"bufio"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	root   = "../.."
	page   = root + "/docs/tutorial.md"
	readme = root + "/README.md"
)

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

// blocks returns a page's code blocks in one language.
func blocks(t *testing.T, path, language string) []string {
	t.Helper()
	matches := regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(read(t, path), -1)
	require.NotEmpty(t, matches)
	return lo.Map(matches, func(match []string, _ int) string { return match[1] })
}

// transcript returns what the tutorial shows each command printing, for the commands that contain a word.
func transcript(t *testing.T, word string) map[string]string {
	t.Helper()
	outputs := map[string]string{}
	for entry := range strings.SplitSeq(strings.Join(blocks(t, page, "console"), ""), "$ ") {
		command, output, _ := strings.Cut(entry, "\n")
		if strings.Contains(command, word) {
			outputs[command] = output
		}
	}
	require.NotEmpty(t, outputs)
	return outputs
}

// environment leaves out Reprise's settings, which would change what the programs print.
func environment() []string {
	return lo.Reject(os.Environ(), func(entry string, _ int) bool { return strings.HasPrefix(entry, "REPRISE_") })
}

func TestThePageQuotesItsPrograms(t *testing.T) {
	stages := []string{"step", "replay", "gate", "model", "serve"}
	listings := blocks(t, page, "go")
	require.Len(t, listings, len(stages))
	for i, stage := range stages {
		_, program, _ := strings.Cut(read(t, stage+"/main.go"), "\n") // without its comment
		if i > 0 {
			_, program, _ = strings.Cut(program, "\n)\n\n") // only the first listing has imports
		}
		assert.Equal(t, program, listings[i], stage)
	}
}

func TestTheReadmeQuotesTheServer(t *testing.T) {
	_, program, _ := strings.Cut(read(t, "serve/main.go"), "\n")
	assert.Contains(t, blocks(t, readme, "go"), program)
}

func TestTheProgramsPrintWhatThePageShows(t *testing.T) {
	folders := regexp.MustCompile(` at .*/examples/tutorial/`)
	for command, want := range transcript(t, "go run") {
		run := exec.CommandContext(t.Context(), "sh", "-c", command)
		run.Dir = root
		run.Env = environment()
		var stderr strings.Builder
		run.Stderr = &stderr
		got, err := run.Output()
		require.NoError(t, err, "%s: %s", command, &stderr)
		assert.Equal(t, want, folders.ReplaceAllString(string(got), " at …/examples/tutorial/"), command)
	}
}

// startServer runs the last stage on a free port until the test ends, and returns its URL.
func startServer(t *testing.T) string {
	t.Helper()
	binary := filepath.Join(t.TempDir(), "serve")
	output, err := exec.CommandContext(t.Context(), "go", "build", "-o", binary, "./serve").CombinedOutput()
	require.NoError(t, err, "%s", output)

	server := exec.CommandContext(t.Context(), binary, "model.onnx", "127.0.0.1:0")
	server.Env = append(environment(), "REPRISE_BACKEND=sim")
	log, err := server.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() }) // the end of the test's context kills it
	for lines := bufio.NewScanner(log); lines.Scan(); {
		t.Log(lines.Text())
		_, address, found := strings.Cut(lines.Text(), "listening on ")
		if found {
			return "http://" + address + "/infer"
		}
	}
	require.FailNow(t, "the server ended before it listened")
	return ""
}

func post(t *testing.T, url, body string) (status int, answer string) {
	t.Helper()
	response, err := http.Post(url, "application/json", strings.NewReader(body))
	if !assert.NoError(t, err) {
		return 0, ""
	}
	defer func() { assert.NoError(t, response.Body.Close()) }()
	data, err := io.ReadAll(response.Body)
	assert.NoError(t, err)
	return response.StatusCode, string(data)
}

func TestTheServerAnswersAsThePageShows(t *testing.T) {
	url := startServer(t)
	for _, body := range []string{"", "{", "[]", "null", "[1, 2, 3]", `["a"]`} {
		status, _ := post(t, url, body)
		assert.Equal(t, http.StatusBadRequest, status, body)
	}

	var clients sync.WaitGroup
	for command, want := range transcript(t, "curl") {
		body := strings.Split(command, "'")[1]
		for range 16 {
			clients.Go(func() {
				_, answer := post(t, url, body)
				assert.Equal(t, want, answer, command)
			})
		}
	}
	clients.Wait()
}
