package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/nlpodyssey/safetensors"
	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/reprise/reprise/backends/sim"
	"github.com/reprise/reprise/platform/driver"
	"github.com/reprise/reprise/reprisefx"
)

const asCommand = "LLAMA_TEST_AS_COMMAND"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		main()
	}
	os.Exit(m.Run())
}

// A client talks to a server that a test has started.
type client struct {
	t    testing.TB
	url  string
	http *http.Client
}

// connect reads a server's log up to its address, and discards the rest.
func connect(t testing.TB, log io.Reader) client {
	t.Helper()
	var seen []string
	for lines := bufio.NewScanner(log); lines.Scan(); seen = append(seen, lines.Text()) {
		if _, address, found := strings.Cut(lines.Text(), "msg=listening address="); found {
			go func() { _, _ = io.Copy(io.Discard, log) }()
			c := client{t, "http://" + address, &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}}
			t.Cleanup(c.http.CloseIdleConnections)
			return c
		}
	}
	require.FailNow(t, "the server did not start", strings.Join(seen, "\n"))
	return client{}
}

func startServer(t testing.TB, extra fx.Option, args ...string) client {
	t.Helper()
	opts, err := parseFlags(append(args, "--listen", "0"), io.Discard)
	require.NoError(t, err)
	ctx, stop := context.WithCancel(context.Background())
	log, logged := io.Pipe()
	ended := make(chan error, 1)
	go func() {
		ended <- serve(ctx, opts, slog.New(slog.NewTextHandler(logged, nil)), extra)
		_ = logged.Close()
	}()
	t.Cleanup(func() {
		stop()
		assert.NoError(t, <-ended)
	})
	return connect(t, log)
}

func (c client) do(ctx context.Context, method, path, body string) (status int, answer string) {
	response, err := c.http.Do(lo.Must(http.NewRequestWithContext(ctx, method, c.url+path, strings.NewReader(body))))
	if err != nil {
		return 0, err.Error()
	}
	defer func() { _ = response.Body.Close() }()
	return response.StatusCode, string(lo.Must(io.ReadAll(response.Body)))
}

func (c client) post(body string) (int, string) {
	return c.do(c.t.Context(), http.MethodPost, "/generate", body)
}

func (c client) get(path string) (int, string) { return c.do(c.t.Context(), http.MethodGet, path, "") }

func (c client) generate(prompt string, n int) (got result) {
	status, answer := c.post(string(lo.Must(json.Marshal(generateBody{&prompt, &n}))))
	if assert.Equal(c.t, http.StatusOK, status, answer) {
		assert.NoError(c.t, json.Unmarshal([]byte(answer), &got))
	}
	return got
}

// metric adds a metric's series up.
func (c client) metric(name string) float64 {
	_, text := c.get("/metrics")
	series := regexp.MustCompile(`(?m)^reprise_`+name+`(?:\{.*\})? (\S+)$`).FindAllStringSubmatch(text, -1)
	require.NotEmpty(c.t, series, name)
	return lo.SumBy(series, func(match []string) float64 { return lo.Must(strconv.ParseFloat(match[1], 64)) })
}

func together[T any](n int, f func(int) T) []T {
	results := make([]T, n)
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { results[i] = f(i) })
	}
	wg.Wait()
	return results
}

func TestClientsGetWhatTheyGetAlone(t *testing.T) {
	f := newFixture(safetensors.BF16, false)
	prompts := lo.Times(64, func(i int) string { return strings.Repeat("ab ", i%5) + strconv.Itoa(i) })
	eachBackend(t, func(t *testing.T, backend string) {
		c := startServer(t, fx.Options(), "--model", f.save(t), "--backend", backend, "--max-batch", "48")
		ask := func(i int) result { return c.generate(prompts[i], 8+i%9) }
		captures, alone := c.metric("captures_total"), lo.Times(len(prompts), ask)
		assert.Equal(t, f.reference(alone[7].PromptIDs, 15), alone[7].IDs)
		assert.Equal(t, alone, together(len(prompts), ask))

		assert.Equal(t, captures, c.metric("captures_total"))
		assert.Zero(t, c.metric("sync_violations_total"))
		if backend != "cpu" {
			assert.Equal(t, 7.0, captures)
			assert.Zero(t, c.metric("eager_calls_total"))
		}
	})
}

func TestBadRequests(t *testing.T) {
	c := startServer(t, reprisefx.Sim(), "--model", newFixture(safetensors.F32, true).save(t), "--max-context", "20", "--max-new-tokens", "3")
	for body, want := range map[string]string{
		``:                                    "400 .*must be JSON",
		`{"prompt":`:                          "400 .*unexpected EOF",
		`null`:                                "400 .*no prompt",
		`{"prompt":"a"} {}`:                   "400 .*something follows",
		`{"prompt":"a","max_tokens":1}`:       "400 .*unknown field",
		`{"prompt":"a","max_new_tokens":1.5}`: "400 .*max_new_tokens",
		`{"prompt":"a","max_new_tokens":-1}`:  "400 .*negative",
		`{"prompt":"a","max_new_tokens":19}`:  "400 .*--max-context of 20",
		"{\"prompt\":\"\xff\"}":               "400 .*UTF-8",
		`{"prompt":"` + strings.Repeat("a", 900_000) + `"}`:      "400 .*900000 bytes exceeds",
		`{"prompt":"` + strings.Repeat("a", maxBodyBytes) + `"}`: "413 .*over 1048576 bytes",
		"\ufeff{\"prompt\":\"a\"}\r\n":                           `200 .*"ids":\[\d+,\d+,\d+\]`,
	} {
		status, answer := c.post(body)
		assert.Regexp(t, "^"+want, fmt.Sprint(status, " ", answer))
	}
	assert.Equal(t, http.StatusMethodNotAllowed, lo.T2(c.get("/generate")).A)
}

// A brake holds the simulated device's next replay up, at each of which it hears from the test.
type brake struct {
	on      atomic.Bool
	reached chan struct{}
	release chan error
}

func newBrake() *brake { return &brake{reached: make(chan struct{}), release: make(chan error)} }

func (b *brake) device() fx.Option {
	return reprisefx.Driver(sim.New(sim.Config{Devices: 1, Inject: func(call string) error {
		if call != "Graph.Launch" || !b.on.Swap(false) {
			return nil
		}
		b.reached <- struct{}{}
		return <-b.release
	}}))
}

const patience = time.Minute

func TestFullQueueAndDroppedClients(t *testing.T) {
	f, b := newFixture(safetensors.F32, true), newBrake()
	f.config["max_position_embeddings"] = 1 << 20 // too many to decode, so only a dropped client ends it
	c := startServer(t, b.device(), "--model", f.save(t), "--max-batch", "1", "--max-queue", "1", "--max-context", "100000")
	const endless, empty = `{"prompt":"a","max_new_tokens":99000}`, `{"prompt":"a","max_new_tokens":0}`
	ctx, drop := context.WithCancel(t.Context())
	b.on.Store(true)
	go c.do(ctx, http.MethodPost, "/generate", endless)
	<-b.reached
	statuses := make(chan string, 2)
	for range 2 {
		go func() { statuses <- fmt.Sprint(c.do(ctx, http.MethodPost, "/generate", endless)) }()
	}
	assert.Regexp(t, "^503.*queue is full", <-statuses)

	drop()
	require.Eventually(t, func() bool { return lo.T2(c.post(empty)).A == http.StatusOK }, patience, time.Millisecond, "the queue is still full")
	b.release <- nil
	assert.Equal(t, f.reference([]int32{1, 265}, 4), c.generate("a", 4).IDs)
}

func TestHalfClosedClientIsNotToldOK(t *testing.T) {
	f := newFixture(safetensors.F32, true)
	f.config["max_position_embeddings"] = 1 << 20
	c := startServer(t, reprisefx.Sim(), "--model", f.save(t), "--max-batch", "1", "--max-context", "100000")
	conn := lo.Must(net.Dial("tcp", strings.TrimPrefix(c.url, "http://"))).(*net.TCPConn)
	defer func() { _ = conn.Close() }()
	require.NoError(t, lo.Must(http.NewRequest(http.MethodPost, c.url+"/generate", strings.NewReader(`{"prompt":"a","max_new_tokens":99000}`))).Write(conn))
	require.NoError(t, conn.CloseWrite())
	assert.Contains(t, string(lo.Must(io.ReadAll(conn))), "HTTP/1.1 408")
}

func TestRequestsThatWaitShareAPaddedBatch(t *testing.T) {
	f, b := newFixture(safetensors.F32, true), newBrake()
	c := startServer(t, b.device(), "--model", f.save(t), "--max-batch", "4", "--max-queue", "0")
	b.on.Store(true)
	answers := make(chan string, 5)
	ask := func(n int) { answers <- fmt.Sprint(c.post(fmt.Sprintf(`{"prompt":"a","max_new_tokens":%d}`, n))) }
	go ask(5)
	<-b.reached
	for range 4 {
		go ask(20)
	}
	assert.Regexp(t, "^503", <-answers, "which shows that the other three are in")
	b.release <- nil
	for range 4 {
		assert.Regexp(t, "^200", <-answers)
	}
	assert.Equal(t, 6.0+3*21, c.metric("bucketed_rows_total"))
	assert.Positive(t, c.metric("padding_rows_total"))
}

func TestLostDeviceFailsHealthz(t *testing.T) {
	b := newBrake()
	c := startServer(t, b.device(), "--model", newFixture(safetensors.F32, true).save(t))
	assert.Equal(t, http.StatusOK, lo.T2(c.get("/healthz")).A)
	b.on.Store(true)
	go func() {
		<-b.reached
		b.release <- driver.ErrDeviceLost
	}()
	for range 2 {
		assert.Regexp(t, "^503.*device lost", fmt.Sprint(c.post(`{"prompt":"a","max_new_tokens":5}`)))
	}
	assert.Regexp(t, "^503.*device lost", fmt.Sprint(c.get("/healthz")))
	assert.Zero(t, c.metric("device_up"))
}

func TestSIGTERMDrains(t *testing.T) {
	f := newFixture(safetensors.F32, true)
	f.config["max_position_embeddings"] = 1000
	eachBackend(t, func(t *testing.T, backend string) {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "--model", f.save(t), "--backend", backend, "--max-batch", "2", "--listen", ":0")
		log := lo.Must(cmd.StderrPipe())
		cmd.Env = append(os.Environ(), asCommand+"=1")
		require.NoError(t, cmd.Start())
		c := connect(t, log)
		assert.Contains(t, c.url, "127.0.0.1:")

		answer := make(chan result)
		go func() { answer <- c.generate("a", 990) }()
		require.Eventually(t, func() bool { return c.metric("bucketed_rows_total") > 0 }, patience, time.Millisecond)
		require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
		assert.Len(t, (<-answer).IDs, 990)
		assert.NoError(t, cmd.Wait())
	})
}

// It needs LLAMA_TEST_MODEL, and means something only on a GPU.
func BenchmarkServing(b *testing.B) {
	const clients, tokens = 64, 200
	if os.Getenv("LLAMA_TEST_MODEL") == "" {
		b.Skip("LLAMA_TEST_MODEL names no model folder")
	}
	b.Setenv("REPRISE_SYNC_CHECK", "error")
	c := startServer(b, fx.Options(), "--model", os.Getenv("LLAMA_TEST_MODEL"))
	names, things := strings.Fields("Lily Tom Sue Ben Mia Max Anna Tim"), strings.Fields("ball dog cake boat tree hat bird box")
	ask := func(i int) result {
		return c.generate(fmt.Sprintf("One day, %s saw a big %s", names[i%8], things[i/8]), tokens)
	}
	speed := func(run func(int, func(int) result) []result) ([]result, float64) {
		start := time.Now()
		results := run(clients, ask)
		return results, float64(lo.SumBy(results, func(r result) int { return len(r.IDs) })) / time.Since(start).Seconds()
	}
	captures := c.metric("captures_total")
	alone, one := speed(lo.Times)
	var many []float64
	for b.Loop() {
		results, rate := speed(together)
		require.Equal(b, alone, results)
		many = append(many, rate)
	}
	require.Equal(b, captures, c.metric("captures_total"))
	require.Zero(b, c.metric("eager_calls_total")+c.metric("sync_violations_total"))
	b.Logf("one client: %.0f tokens/s; %d clients: %.0f, which is %.1f× (target 8×)", one, clients, lo.Mean(many), lo.Mean(many)/one)
}
