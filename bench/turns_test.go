package bench

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
	"github.com/reprise/reprise/safetensors"
)

// A turnRequest and a turnReply are the messages that turns.py describes.
type turnRequest struct {
	Action, Name string
	Calls        int
}

type turnReply struct {
	Backend      string   `json:"backend"`
	Shape        []int    `json:"shape"`
	Nodes        int      `json:"nodes"`
	Kernels      []string `json:"kernels,omitempty"`
	Microseconds float64  `json:"microseconds"`
}

// An exchange is the folder through which a script and a benchmark pass tensors.
type exchange string

// openExchange skips the benchmark unless a script has started it.
func openExchange(b *testing.B, script string) exchange {
	dir := os.Getenv("REPRISE_BENCH_DIR")
	if dir == "" {
		b.Skip(script + " runs this")
	}
	return exchange(dir)
}

// loadInputs puts the tensors of NAME.safetensors on the device, and returns them in order.
func (e exchange) loadInputs(b *testing.B, stream *platform.Stream, name string) []*platform.Tensor {
	file, err := safetensors.Open(filepath.Join(string(e), name+".safetensors"))
	require.NoError(b, err)
	byName, err := file.LoadAll(b.Context(), stream)
	require.NoError(b, err)
	require.NoError(b, file.Close())
	return lo.Times(len(byName), func(i int) *platform.Tensor { return byName[strconv.Itoa(i)] })
}

func (e exchange) saveResult(b *testing.B, name string, values []float32) {
	require.NoError(b, os.WriteFile(filepath.Join(string(e), name+".f32"), kernel.Bytes(values), 0o600))
}

// answerRequests replies to each request with the function for its action, until the standard input ends.
func answerRequests(b *testing.B, backend string, actions map[string]func(turnRequest) turnReply) {
	requests := json.NewDecoder(os.Stdin)
	for requests.More() {
		var req turnRequest
		require.NoError(b, requests.Decode(&req))
		require.Contains(b, lo.Keys(actions), req.Action)
		reply := actions[req.Action](req)
		reply.Backend = backend
		fmt.Printf("\nreply: %s\n", lo.Must(json.Marshal(reply)))
	}
}

func microsecondsSince(start time.Time) float64 { return time.Since(start).Seconds() * 1e6 }
