# An image that runs the conformance suite. UNTRIED: it has not been built.
#
#   docker build -f deploy/Dockerfile -t reprise .
#   docker run --rm --gpus all reprise
FROM golang:1.26-bookworm AS build
WORKDIR /src
COPY . .
RUN GOWORK=off go build -tags cuda,rocm -trimpath -ldflags '-s -w' -o /reprise ./cmd/reprise

# NVIDIA's container toolkit supplies the driver, which is all that the suite needs. To cover
# NVRTC and cuBLAS too, base this stage on a CUDA runtime image; for AMD, on one with HIP and hipRTC.
FROM debian:bookworm-slim
ENV NVIDIA_DRIVER_CAPABILITIES=compute REPRISE_CACHE_DIR=/tmp/reprise
COPY --from=build /reprise /usr/local/bin/reprise
USER 65534
ENTRYPOINT ["reprise"]
CMD ["conformance"]
