// The one kernel of a request, which request_test.go and request.cu share. A thread takes four elements.
struct alignas(16) Four {
  float v[4];
};

extern "C" __global__ void respond(Four* out, const Four* in) {
  Four four = in[threadIdx.x];
  for (float& v : four.v) v = 0.5f * v + 1;
  out[threadIdx.x] = four;
}
