// Serve answers HTTP requests with an ONNX model. Its arguments are the model's file and an address to listen on.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"log"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/samber/lo"

	"github.com/reprise/reprise/backends"
	"github.com/reprise/reprise/onnx"
	"github.com/reprise/reprise/platform"
)

const workers = 4 // how many requests use the device at once

func inputs(x []float32) onnx.Inputs { return onnx.Inputs{"x": onnx.NewArray(x, 1, len(x))} }

func main() {
	ctx := context.Background()
	device := lo.Must(lo.Must(backends.Open()).Device(0))
	session := lo.Must(lo.Must(onnx.Load(os.Args[1])).Open(ctx, device, onnx.Config{Concurrency: workers}))
	lo.Must0(session.Prepare(ctx, lo.Must(device.NewStream()), inputs(make([]float32, 4))))
	streams := make(chan *platform.Stream, workers)
	for range workers {
		streams <- lo.Must(device.NewStream())
	}

	http.HandleFunc("POST /infer", func(w http.ResponseWriter, r *http.Request) {
		var x []float32
		err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<20)).Decode(&x)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		stream := <-streams
		out, err := session.Infer(r.Context(), stream, inputs(x))
		streams <- stream
		if err == nil {
			err = json.NewEncoder(w).Encode(lo.Must(onnx.Elements[float32](out["y"])))
		}
		if errors.Is(err, platform.ErrInvalid) {
			http.Error(w, err.Error(), http.StatusBadRequest)
		} else if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	})
	listener := lo.Must(net.Listen("tcp", os.Args[2]))
	log.Println("listening on", listener.Addr())
	server := http.Server{ReadTimeout: 10 * time.Second}
	log.Fatal(server.Serve(listener))
}
