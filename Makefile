# Both GPU backends are built by default. They need only a C compiler, and without
# one they say that they were not built.
TAGS ?= cuda,rocm
BACKEND ?=
# The property tests' seed. 0 picks one at random.
export RAPID_SEED ?= 1
TOOLS := $(CURDIR)/.tools
LINT ?= $(firstword $(wildcard $(TOOLS)/lint/bin/golangci-lint) golangci-lint)
TAG_SETS := "" cuda rocm cuda,rocm
MODULES := . examples

backend = $(if $(BACKEND),--backend $(BACKEND))
release = -tags $(TAGS) -trimpath -ldflags '-s -w'

.PHONY: run test lint conformance dist generate clean

run: ## the demo, on the best backend present
	go run -tags $(TAGS) ./cmd/reprise demo $(backend)

test: ## every test, with no need of a GPU or a vendor's library
	go test -race -tags $(TAGS) work
	go test ./backends ./backends/cuda ./backends/rocm ./cli

lint: ## gofmt, go vet and golangci-lint, under every build tag
	@unformatted=$$(gofmt -l $$(go list -f '{{.Dir}}' work)); test -z "$$unformatted" || { echo "gofmt: $$unformatted"; exit 1; }
	for tags in $(TAG_SETS); do go vet -tags "$$tags" work || exit 1; done
	for tags in $(TAG_SETS); do for module in $(MODULES); do \
		(cd $$module && $(LINT) run --build-tags "$$tags" ./...) || exit 1; done; done

conformance: ## the suite on this machine, as in: make conformance BACKEND=cuda
	go run -tags $(TAGS) ./cmd/reprise conformance $(backend)

dist: ## binaries, test binaries included, for a GPU machine that has no Go
	rm -rf dist
	go build $(release) -o dist/ ./cmd/reprise ./examples/llama
	go test -c $(release) -o dist/ ./backends/cuda ./examples/llama

generate: ## the embedded PTX; it needs NVRTC 12.0, so that every supported driver loads it
	go run -tags cuda ./backends/cuda/internal/ptxgen backends/internal/gpu/copy.cu backends/cuda/copy.ptx
	go run -tags cuda ./backends/cuda/internal/ptxgen ops/ops.cu ops/ops.ptx
	go run -tags cuda ./backends/cuda/internal/ptxgen conformance/kernels.cu conformance/kernels.ptx

clean:
	rm -rf dist
