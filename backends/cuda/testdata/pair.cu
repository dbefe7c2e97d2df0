// pair.fatbin is this as compressed PTX, which only the driver can read. From the repository's root:
//
//   go run -tags cuda ./backends/cuda/internal/ptxgen backends/cuda/testdata/pair.cu pair.ptx
//   fatbinary -64 --compress-all --image3=kind=ptx,sm=50,file=pair.ptx --create=backends/cuda/testdata/pair.fatbin
extern "C" __global__ void pair(float* out, const float* x) { *out = *x + 1; }
