# An image that runs the conformance suite. UNTRIED: it has not been built.
#
#   docker build -f deploy/Dockerfile -t reprise .
#   docker run --rm --gpus all reprise
FROM golang:1.26-bookworm AS build
WORKDIR /src
COPY . .
RUN GOWORK=off go build -tags cuda,rocm -trimpath -ldflags '-s -w' -o /reprise ./cmd/reprise

# NVIDIA's container toolkit supplies the driver, which is all that the suite needs, and with "utility" NVML, which
# gives the GPUs' health. To cover NVRTC, cuBLAS and NCCL too, base this stage on a CUDA runtime image and pass
# --require blas,collectives,compiler. For AMD, base it on an image with HIP and hipRTC.
FROM debian:bookworm-slim
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility REPRISE_CACHE_DIR=/tmp/reprise
COPY --from=build /reprise /usr/local/bin/reprise
USER 65534
ENTRYPOINT ["reprise"]
CMD ["conformance"]
