package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/nlpodyssey/safetensors"
	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/reprisefx"
)

// dial opens a connection that stays open until the test ends.
func (c client) dial() net.Conn {
	conn := lo.Must(net.Dial("tcp", strings.TrimPrefix(c.url, "http://")))
	c.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// requestWithoutReading sends requests until the server, whose answers have nowhere to go, takes no more.
func (c client) requestWithoutReading(path string) {
	conn := c.dial()
	requests := []byte(strings.Repeat("GET "+path+" HTTP/1.1\r\nHost: llama\r\n\r\n", 100))
	for {
		require.NoError(c.t, conn.SetWriteDeadline(time.Now().Add(3*time.Second)))
		_, err := conn.Write(requests)
		if err != nil {
			require.ErrorIs(c.t, err, os.ErrDeadlineExceeded)
			return
		}
	}
}

func TestClientsThatNeverReadDoNotBlockTheDrain(t *testing.T) {
	t.Parallel()
	dir := newFixture(safetensors.F32, true).save(t)
	opts := lo.Must(parseFlags([]string{"--model", dir, "--listen", "0"}, io.Discard))
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	log, logged := io.Pipe()
	ended := make(chan error, 1)
	go func() {
		ended <- serve(ctx, opts, slog.New(slog.NewTextHandler(logged, nil)), reprisefx.Sim())
		_ = logged.Close()
	}()
	c := connect(t, log)
	c.requestWithoutReading("/metrics")
	c.requestWithoutReading("/missing")

	stop()
	select {
	case err := <-ended:
		assert.NoError(t, err)
	case <-time.After(3 * clientTimeout):
		assert.Fail(t, "the server is still draining")
	}
}

func TestDecodingMayOutlastTheClientTimeout(t *testing.T) {
	t.Parallel()
	b := newBrake()
	c := startServer(t, b.device(), "--model", newFixture(safetensors.F32, true).save(t))
	b.on.Store(true)
	go func() {
		<-b.reached
		time.Sleep(clientTimeout + time.Second)
		b.release <- nil
	}()
	assert.Len(t, c.generate("a", 3).IDs, 3)
}

func liveHeapBytes() int {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestStalledRequestsTakeLittleMemory(t *testing.T) {
	const start = "POST /generate HTTP/1.1\r\nHost: llama\r\n"
	filler := strings.Repeat("a", 1_000_000)
	for name, unfinished := range map[string]string{
		"body":         fmt.Sprintf("%sContent-Length: %d\r\n\r\n%s", start, maxBodyBytes, filler),
		"chunked body": fmt.Sprintf("%sTransfer-Encoding: chunked\r\n\r\n%x\r\n%s", start, maxBodyBytes, filler),
		"header":       start + "Filler: " + filler,
	} {
		t.Run(name, func(t *testing.T) {
			c := startServer(t, reprisefx.Sim(), "--model", newFixture(safetensors.F32, true).save(t))
			before := liveHeapBytes()
			data := []byte(unfinished)
			conns := lo.Times(600, func(int) net.Conn { return c.dial() })
			together(len(conns), func(i int) error {
				_, err := conns[i].Write(data) // it fails if the server has refused the request
				return err
			})
			time.Sleep(time.Second) // for the server to read what the sockets hold
			// Holding them all takes over 600 MiB. What a busy server allocates during a collection counts as live.
			assert.Less(t, (min(liveHeapBytes(), liveHeapBytes(), liveHeapBytes())-before)>>20, 300, "MiB")
			assert.Len(t, c.generate("a", 3).IDs, 3, "a small request is served meanwhile")

			for _, conn := range conns {
				require.NoError(t, conn.Close())
			}
			large := `{"prompt":"a","max_new_tokens":0}` + strings.Repeat(" ", 1_000_000)
			served := func() bool { return lo.T2(c.post(large)).A == http.StatusOK }
			require.Eventually(t, served, patience, 10*time.Millisecond)
			for range 40 {
				require.Eventually(t, served, patience, time.Millisecond, "finished requests give their memory back")
			}
		})
	}
}
