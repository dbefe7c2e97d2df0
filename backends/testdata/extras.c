// The optional libraries in miniature, for tests beside fake.c, whose memory is the host's:
// cuBLASLt and hipBLAS for float32, and an NCCL in which every other rank is absent.
//
//   -DLOG="path"    gets a line for each object that is made or released, and each plan with batches or a bias
//   -DGEMM=name     the one name under which hipBLAS multiplies
//   -DBATCHED=name  the same for batches
//   -DNO_BATCHES    leaves out the functions that only batches need
//   FAKE_REFUSAL    in the environment, is the code that cuBLASLt's heuristic returns
//   FAKE_PEERS      in the environment, has the other ranks present, and on another subnet
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int note(const char *what, const char *detail) {
  FILE *log = fopen(LOG, "a");
  fprintf(log, "%s%s\n", what, detail);
  return fclose(log);
}

static int multiply(int ta, int tb, int m, int n, int k, const float *a, int lda, const float *b, int ldb, float *c, int ldc) {
  for (int j = 0; j < n; j++) {
    for (int i = 0; i < m; i++) {
      c[i + j * ldc] = 0;
      for (int l = 0; l < k; l++) c[i + j * ldc] += a[ta ? l + i * lda : i + l * lda] * b[tb ? j + l * ldb : l + j * ldb];
    }
  }
  return 0;
}

static void add_to_columns(const float *bias, int m, int n, float *c, int ldc) {
  for (int j = 0; j < n; j++) {
    for (int i = 0; i < m; i++) c[i + j * ldc] += bias[i];
  }
}

typedef struct { int rows, columns, stride; int64_t attributes[16]; } object;
enum { WORKSPACE = 4096, INVALID = 7 };
enum { BATCH_COUNT = 5, BATCH_STRIDE = 6 };                   // of a layout
enum { EPILOGUE = 7, BIAS_POINTER = 8 };                      // of an operation
enum { MAX_WORKSPACE = 1, ALIGN_A = 5, ALIGN_B, ALIGN_C, ALIGN_D };  // of a preference
enum { EPILOGUE_BIAS = 4 };
static int objects;

static int create(object **made, object like) { return objects++, *(*made = malloc(sizeof like)) = like, 0; }
static int destroy(object *o) { return objects--, free(o), 0; }

// Each kind of object has one attribute of 64 bits, and the rest have 32.
static int set(object *o, int id, const void *value, size_t size, int wide_id) {
  if (size != (id == wide_id ? 8 : 4)) return INVALID;
  o->attributes[id] = id == wide_id ? *(const int64_t *)value : *(const int32_t *)value;
  return 0;
}

int cublasLtCreate(void **handle) { return note("blas open", ""); }
int cublasLtDestroy(void *handle) { return note("blas closed", objects ? " with leaks" : ""); }
int cublasLtMatmulDescCreate(object **made) { return create(made, (object){0}); }
int cublasLtMatmulPreferenceCreate(object **made) { return create(made, (object){0}); }
int cublasLtMatrixLayoutCreate(object **made, int type, uint64_t rows, uint64_t columns, int64_t stride) {
  return stride < rows ? INVALID : create(made, (object){rows, columns, stride, {[BATCH_COUNT] = 1}});
}
int cublasLtMatmulDescSetAttribute(object *o, int id, const void *value, size_t size) {
  return set(o, id, value, size, BIAS_POINTER);
}
int cublasLtMatmulPreferenceSetAttribute(object *o, int id, const void *value, size_t size) {
  return set(o, id, value, size, MAX_WORKSPACE);
}
#ifndef NO_BATCHES
int cublasLtMatrixLayoutSetAttribute(object *o, int id, const void *value, size_t size) {
  return set(o, id, value, size, BATCH_STRIDE);
}
#endif
int cublasLtMatmulDescDestroy(object *o) { return destroy(o); }
int cublasLtMatmulPreferenceDestroy(object *o) { return destroy(o); }
int cublasLtMatrixLayoutDestroy(object *o) { return destroy(o); }
int cublasLtMatmulAlgoGetHeuristic(void *handle, object *op, object *a, object *b, object *c, object *d, object *wish, int most,
                                   uint64_t *choice, int *found) {
  const char *refusal = getenv("FAKE_REFUSAL");
  if (refusal) return atoi(refusal);
  if (d->attributes[BATCH_COUNT] > 1 || op->attributes[EPILOGUE] == EPILOGUE_BIAS) {
    const int64_t *promised = wish->attributes;
    const int64_t bias = op->attributes[BIAS_POINTER];
    char text[128];
    sprintf(text, "A %ld, B %ld, C %ld, D %ld, bias %ld", promised[ALIGN_A], promised[ALIGN_B], promised[ALIGN_C],
            promised[ALIGN_D], bias & -bias);
    note("aligned: ", text);
  }
  return choice[8] = WORKSPACE, *found = 1, 0;
}
int cublasLtMatmul(void *handle, object *op, void *alpha, float *a, object *la, float *b, object *lb, void *beta, float *c, object *lc,
                   float *d, object *ld, void *algorithm, void *workspace, size_t size) {
  int ta = op->attributes[3], tb = op->attributes[4], k = ta ? la->rows : la->columns;
  if (size != WORKSPACE || k != (tb ? lb->columns : lb->rows)) return INVALID;
  memset(workspace, 1, size);
  const int64_t batches = ld->attributes[BATCH_COUNT];
  if (la->attributes[BATCH_COUNT] != batches || lb->attributes[BATCH_COUNT] != batches) return INVALID;
  if (lc->attributes[BATCH_COUNT] != batches) return INVALID;
  const float *bias = (const float *)op->attributes[BIAS_POINTER];
  for (int batch = 0; batch < batches; batch++) {
    multiply(ta, tb, ld->rows, ld->columns, k, a, la->stride, b, lb->stride, d, ld->stride);
    if (op->attributes[EPILOGUE] == EPILOGUE_BIAS) add_to_columns(bias, ld->rows, ld->columns, d, ld->stride);
    a += la->attributes[BATCH_STRIDE];
    b += lb->attributes[BATCH_STRIDE];
    d += ld->attributes[BATCH_STRIDE];
  }
  return 0;
}

static void *workspace, *kept_stream;

int hipblasCreate(void **handle) { return note("blas open", ""); }
int hipblasDestroy(void *handle) { return note("blas closed", kept_stream ? " with a stream" : ""); }
int hipblasSetAtomicsMode(void *handle, int mode) { return mode; }
int hipblasSetStream(void *handle, void *stream) { return kept_stream = stream, workspace = NULL, 0; }
int rocblas_set_workspace(void *handle, void *memory, size_t size) { return workspace = memory, 0; }
int GEMM(void *handle, int ta, int tb, int m, int n, int k, void *alpha, float *a, int a_type, int lda, float *b, int b_type, int ldb,
         void *beta, float *c, int c_type, int ldc, int compute, int algorithm) {
  if (!workspace || compute != 2 || algorithm != 160) return 3;
  return multiply(ta == 112, tb == 112, m, n, k, a, lda, b, ldb, c, ldc);
}
#ifndef NO_BATCHES
int BATCHED(void *handle, int ta, int tb, int m, int n, int k, void *alpha,
            float *a, int a_type, int lda, int64_t a_stride,
            float *b, int b_type, int ldb, int64_t b_stride, void *beta,
            float *c, int c_type, int ldc, int64_t c_stride, int batches, int compute, int algorithm) {
  if (!workspace || a_type || b_type || c_type || compute != 2 || algorithm != 160) return 3;
  for (int i = 0; i < batches; i++) {
    multiply(ta == 112, tb == 112, m, n, k, a + i * a_stride, lda, b + i * b_stride, ldb, c + i * c_stride, ldc);
  }
  return 0;
}
#endif

// Each call is in progress until its state has been asked for a few times.
typedef struct { int size, polls; } comm;
typedef struct { char bytes[128]; } id;
enum { SYSTEM = 2, USAGE = 5, IN_PROGRESS = 7 };

static int begin(comm *c) { return c->polls ? USAGE : (c->polls = 3, IN_PROGRESS); }

// The start of a stream of fake.c.
typedef struct stream { int (*copy)(void *, void *, size_t, struct stream *); } stream;

static int copy(void *from, void *to, size_t count, comm *c, stream *s) {
  return s->copy(to, from, 4 * count, s) ?: begin(c);
}

int ncclGetUniqueId(id *made) {
  static int ids;
  const char *address = getenv("NCCL_COMM_ID");
  if (!address) return sprintf(made->bytes, "id %d", ++ids), 0;
  return getenv("FAKE_PEERS") ? SYSTEM : (strcpy(made->bytes, address), 0);
}
int ncclCommInitRankConfig(comm **made, int size, id by, int rank, const int *config) {
  if (config[4]) return USAGE;  // it would block
  note("joined by ", by.bytes);
  *(*made = malloc(sizeof **made)) = (comm){getenv("FAKE_PEERS") ? 1 : size};
  return begin(*made);
}
int ncclCommGetAsyncError(comm *c, int *state) { return *state = c->size > 1 || (c->polls && --c->polls) ? IN_PROGRESS : 0, 0; }
int ncclCommAbort(comm *c) { return free(c), note("aborted", ""); }
int ncclCommDestroy(comm *c) { return free(c), note("destroyed", ""); }
int ncclAllReduce(void *from, void *to, size_t count, int type, int how, comm *c, stream *s) {
  return copy(from, to, count, c, s);
}
int ncclAllGather(void *from, void *to, size_t count, int type, comm *c, stream *s) {
  return copy(from, to, count, c, s);
}
int ncclBroadcast(void *from, void *to, size_t count, int type, int root, comm *c, stream *s) {
  return copy(from, to, count, c, s);
}

int cublasLtGetProperty(int part, int *value) {
  *value = (int[]){13, 1, 4}[part];
  return 0;
}

int ncclGetVersion(int *version) {
  *version = 22703;
  return 0;
}
