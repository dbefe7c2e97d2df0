# Both GPU backends are built by default. They need only a C compiler, and without
# one they say that they were not built.
TAGS ?= cuda,rocm
BACKEND ?=
FUZZTIME ?= 30s
HIP ?= 6.3.3 6.1.0
# The property tests' seed. 0 picks one at random.
export RAPID_SEED ?= 1
TOOLS := $(CURDIR)/.tools
VENDOR ?= $(TOOLS)/vendor
GOLANGCI ?= $(firstword $(wildcard $(TOOLS)/lint/bin/golangci-lint) golangci-lint)
RUFF ?= $(firstword $(wildcard $(TOOLS)/python/bin/ruff) ruff)
MYPY ?= $(firstword $(wildcard $(TOOLS)/python/bin/mypy) mypy)
# Every Python file is linted and type-checked, except these.
UNCHECKED_PYTHON := bench/compare.py bench/llama.py bench/matmul.py bench/torch_peer.py examples/triton/compile.py
TAG_SETS := "" cuda rocm cuda,rocm
MODULE := github.com/reprise/reprise
MODULES := . examples

backend = $(if $(BACKEND),--backend $(BACKEND))
python = $(filter-out $(UNCHECKED_PYTHON) api/testdata/%,$(shell git ls-files --cached --others --exclude-standard '*.py'))
release = -tags $(TAGS) -trimpath -buildvcs=auto -ldflags '-s -w'

ptx = backends/cuda/copy.ptx ops/ops.ptx conformance/kernels.ptx internal/exec/count.ptx internal/flatten/addresses.ptx runner/pad.ptx
compile = REPRISE_LIBRARY_PATH=$(VENDOR)/cuda-12.0/lib go run -tags cuda ./backends/cuda/internal/ptxgen
ptxgen = $(compile) backends/internal/gpu/copy.cu $(1)/backends/cuda/copy.ptx \
	$(foreach file,$(filter-out backends/%,$(ptx)),&& $(compile) $(file:.ptx=.cu) $(1)/$(file))

.PHONY: api api-record fuzz bench run test test-rocm test-vendor lint lint-python conformance dist generate vendor-packages clean

run: ## the demo, on the best backend present
	go run -tags $(TAGS) ./cmd/reprise demo $(backend)

test: ## every test, with no need of a GPU or a vendor's library
	go test -race -tags $(TAGS) work
	go test ./backends ./backends/cuda ./backends/rocm ./cli
	go test -run Allocates ./runner

test-rocm: ## the rocm backend on real releases of HIP, over a stand-in for the device; or HIP=7
	for hip in $(HIP); do \
		go="backends/rocm/standin/run $(TOOLS)/rocm $$hip"; \
		if [ $$hip = 6.1.0 ]; then warps=STANDIN_ARCH=gfx1100; else warps=; fi; \
		env $$warps $$go run ./cmd/reprise conformance --min-devices 2 --timeout 5m && \
		$$go test -count=1 ./backends/rocm ./examples/llama && \
		$$go test -count=1 -run ONNXModels ./cli && \
		$$go test -count=1 -run StandIn ./conformance || exit 1; done

test-vendor: vendor-packages ## all that the vendors' real headers and libraries can show without a GPU
	REPRISE_TEST_VENDOR=$(VENDOR) go test -count=1 -tags cuda,rocm -run Vendor ./backends/cuda ./backends/rocm
	go test -tags cuda,rocm ./backends
	rm -rf $(TOOLS)/ptx && mkdir -p $(addprefix $(TOOLS)/ptx/,$(dir $(ptx)))
	$(call ptxgen,$(TOOLS)/ptx)
	for file in $(ptx); do cmp $$file $(TOOLS)/ptx/$$file || exit 1; done

fuzz: ## each fuzz test in turn, for FUZZTIME
	grep -rHo --include='*_test.go' --exclude-dir='.?*' --exclude-dir=testdata '^func Fuzz[A-Za-z]*' . | while IFS=': ' read -r file _ name; do \
		go test -run '^$$' -fuzz "^$$name$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 0 $$(dirname $$file) </dev/null || exit 1; done

lint-python: ## ruff and mypy, with no need of PyTorch
	$(RUFF) check --no-cache --line-length 120 --target-version py310 --select E,F,W,I,B,UP,ANN $(python)
	$(RUFF) format --no-cache --line-length 120 --diff $(python)
	$(MYPY) --cache-dir $(TOOLS)/mypy --strict --follow-imports silent --ignore-missing-imports $(python)

lint: lint-python ## that, and gofmt, go vet and golangci-lint under every build tag
	@unformatted=$$(gofmt -l $$(go list -f '{{.Dir}}' work)); test -z "$$unformatted" || { echo "gofmt: $$unformatted"; exit 1; }
	for tags in $(TAG_SETS); do go vet -tags "$$tags" work || exit 1; done
	for tags in $(TAG_SETS); do for module in $(MODULES); do \
		(cd $$module && $(GOLANGCI) run --build-tags "$$tags" ./...) || exit 1; done; done

api: ## fails if the public API is not what api/ lists, under any build tag or without cgo
	for tags in $(TAG_SETS); do go run ./internal/apicheck -tags "$$tags" || exit 1; done
	CGO_ENABLED=0 go run ./internal/apicheck -tags cuda,rocm

api-record: ## writes what has been added since the last release to api/next.txt
	go run ./internal/apicheck -record

conformance: ## the suite on this machine, as in: make conformance BACKEND=cuda
	go run -tags $(TAGS) ./cmd/reprise conformance $(backend)

bench: ## Reprise beside PyTorch and C, on an NVIDIA GPU; where there is no Go, it uses make dist's binaries
	if command -v go >/dev/null; then $(MAKE) dist; fi
	python3 bench/compare.py dist/reprise $(BENCHFLAGS)
	python3 bench/llama.py dist/llama.test
	python3 bench/encoder.py dist/encoder.test
	python3 bench/onnx_check.py dist/reprise
	python3 bench/models.py dist/bench.test $(MODELSFLAGS)
	python3 bench/ops.py dist/bench.test
	python3 bench/matmul.py dist/bench.test
	python3 bench/request.py dist/bench.test
	dist/bench.test -test.bench 'Assertions|Report' -test.benchtime 10s -test.v
	dist/bench.test -test.bench 'Waiting|Growth' -test.v
	dist/bench.test -test.bench Callers -test.benchtime 9x -test.v
	dist/bench.test -test.bench Preparing -test.benchtime 1x -test.v
	dist/bench.test -test.bench Library -test.benchtime 1x -test.v
	dist/llama.test -test.run '^$$' -test.bench Serving -test.benchtime 20x -test.v
ifdef REPRISE_TEST_ONNX
	python3 bench/streaming.py dist/bench.test $(REPRISE_TEST_ONNX)/models
	REPRISE_BACKEND=cpu dist/onnx.test -test.run '^$$' -test.bench RealTime -test.cpu 1
	REPRISE_BACKEND=cuda dist/onnx.test -test.run '^$$' -test.bench RealTime
endif

dist: ## binaries, test binaries included, for a GPU machine that has no Go
	rm -rf dist
	go build $(release) -o dist/ ./cmd/reprise ./examples/encoder ./examples/llama ./examples/spectrum ./examples/spectrum ./examples/stream ./examples/triton
	go build $(release) -buildmode c-shared -o dist/libreprise.so ./examples/pytorch
	go test -c $(release) -o dist/ ./backends/cuda ./bench ./examples/encoder ./examples/llama ./onnx ./triton

generate: vendor-packages ## reprise.h's element types, ops.cu's expressions, the table of operators, and the embedded PTX, by NVRTC 12.0 so that every supported driver loads it
	go test ./platform/kernel -run HeaderHasTheTable -update
	go test ./ops -run SourceHasTheExpressions -update
	go test ./onnx -run OperatorTable -update
	$(call ptxgen,.)

vendor-packages:
	.ci/install-vendor $(VENDOR)

clean:
	rm -rf dist
