package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/samber/lo"
	"go.uber.org/fx"

	"github.com/reprise/reprise/metrics"
)

const (
	maxBodyBytes = 1 << 20
	// A client has this long to send its request, and to take the answer.
	clientTimeout = 10 * time.Second
)

// serve answers requests until ctx ends, and then finishes those that it has taken.
func serve(ctx context.Context, opts options, logger *slog.Logger, extra ...fx.Option) (err error) {
	cfg, r, err := opts.open()
	if err != nil {
		return err
	}
	if opts.maxContext < r.positions {
		r.positions, r.limit = opts.maxContext, "the server's --max-context"
	}
	listener, err := net.Listen("tcp", onLoopback(opts.listen))
	if err != nil {
		return err
	}
	defer func() { _ = listener.Close() }() // Shutdown has, unless start-up failed

	registry := prometheus.NewRegistry()
	e, stop, err := opts.start(ctx, cfg, capacity{opts.maxBatch, r.positions}, logger,
		metrics.Module(), fx.Provide(func() prometheus.Registerer { return registry }), fx.Options(extra...))
	if err != nil {
		return lo.Ternary(ctx.Err() == nil, err, nil) // told to stop before there was anything to drain
	}
	defer func() { err = errors.Join(err, stop()) }()

	h := &handler{engine: e, reader: r, maxNewTokens: opts.maxNewTokens, admitted: make(chan struct{}, opts.maxBatch+opts.maxQueue)}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /generate", h.generate)
	mux.HandleFunc("GET /healthz", h.healthz)
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	server := &http.Server{
		Handler: mux, ReadTimeout: clientTimeout, IdleTimeout: 2 * time.Minute, ErrorLog: slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	logger.Info("listening", "address", listener.Addr().String())

	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		logger.Info("draining")
		return server.Shutdown(context.WithoutCancel(ctx))
	}
}

// onLoopback keeps a port with no host from being offered to the network.
func onLoopback(address string) string {
	if port := strings.TrimPrefix(address, ":"); !strings.Contains(port, ":") {
		return net.JoinHostPort("127.0.0.1", port)
	}
	return address
}

type handler struct {
	engine       *engine
	reader       reader
	maxNewTokens int
	// admitted has an entry for each request that is being decoded or is waiting to be.
	admitted chan struct{}
}

type generateBody struct {
	Prompt       *string `json:"prompt"`
	MaxNewTokens *int    `json:"max_new_tokens"`
}

func (h *handler) generate(w http.ResponseWriter, r *http.Request) {
	body, err := readBody(w, r)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		refuse(w, http.StatusRequestEntityTooLarge, fmt.Errorf("the body is over %d bytes", maxBodyBytes))
		return
	} else if err != nil {
		refuse(w, http.StatusBadRequest, fmt.Errorf(`the body must be JSON such as {"prompt":"Once","max_new_tokens":20}: %w`, err))
		return
	}

	select {
	case h.admitted <- struct{}{}:
		defer func() { <-h.admitted }()
	default:
		w.Header().Set("Retry-After", "1")
		refuse(w, http.StatusServiceUnavailable, errors.New("the queue is full"))
		return
	}
	req, err := h.reader.read(*body.Prompt, lo.FromPtrOr(body.MaxNewTokens, h.maxNewTokens))
	if err != nil {
		refuse(w, http.StatusBadRequest, err)
		return
	}
	answer, err := h.reader.answer(r.Context(), h.engine, req)
	switch {
	case err == nil:
		respond(w, http.StatusOK, answer)
	case r.Context().Err() != nil: // it may have closed only its own half, and still be listening
		refuse(w, http.StatusRequestTimeout, errors.New("the client closed its connection before the answer"))
	default:
		h.engine.logger.Error("a request failed", "error", err)
		refuse(w, lo.Ternary(h.engine.health() == nil, http.StatusInternalServerError, http.StatusServiceUnavailable), err)
	}
}

// readBody reads to the end, after which the server notices a client that goes away.
func readBody(w http.ResponseWriter, r *http.Request) (body generateBody, _ error) {
	data, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	if err != nil {
		return body, err
	}
	data = bytes.TrimPrefix(data, byteOrderMark)
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	switch err := decoder.Decode(&body); {
	case err != nil:
		return body, err
	case !json.Valid(data):
		return body, errors.New("something follows the object")
	case !utf8.Valid(data):
		return body, errors.New("it is not UTF-8")
	case body.Prompt == nil:
		return body, errors.New("it has no prompt")
	}
	return body, nil
}

func (h *handler) healthz(w http.ResponseWriter, _ *http.Request) {
	if err := h.engine.health(); err != nil {
		refuse(w, http.StatusServiceUnavailable, err)
		return
	}
	respond(w, http.StatusOK, map[string]string{"status": "ok"})
}

// refuse leaves out all but the error's first line, since the rest is for the log.
func refuse(w http.ResponseWriter, status int, err error) {
	message, _, _ := strings.Cut(err.Error(), "\n")
	respond(w, status, map[string]string{"error": cmp.Or(message, http.StatusText(status))})
}

// respond takes no notice of a client that has gone away.
func respond[T result | map[string]string](w http.ResponseWriter, status int, body T) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(clientTimeout))
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}
