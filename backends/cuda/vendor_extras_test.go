//go:build cuda && cgo

package cuda

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backends/internal/gputest"
	"github.com/reprise/reprise/platform/driver"
)

func TestVendorBLASHeaders(t *testing.T) {
	eachToolkit(t, func(t *testing.T, dir string) {
		cublas := gputest.Dir(t, "cublas-"+filepath.Base(t.Name())+"/targets/x86_64-linux/include")
		c := gputest.Check{
			Headers: []string{"cublasLt.h"},
			Flags:   []string{"-I" + cublas, "-I" + dir + "/include", "-I" + cccl(t)},
		}
		library := blasLibrary(0)
		c.Prototypes(library)
		for code, known := range library.Codes {
			c.That("%s == %d", known.Name, code)
		}
		c.Equal(map[string]string{
			"GPU_BLAS_F32": "CUDA_R_32F", "GPU_BLAS_F16": "CUDA_R_16F", "GPU_BLAS_BF16": "CUDA_R_16BF",
			"GPU_LT_COMPUTE_F32": "CUBLAS_COMPUTE_32F", "GPU_LT_COMPUTE_TF32": "CUBLAS_COMPUTE_32F_FAST_TF32",
			"GPU_LT_TRANSPOSE_A": "CUBLASLT_MATMUL_DESC_TRANSA", "GPU_LT_TRANSPOSE_B": "CUBLASLT_MATMUL_DESC_TRANSB",
			"0": "CUBLAS_OP_N", "1": "CUBLAS_OP_T", "GPU_LT_NOT_SUPPORTED": "CUBLAS_STATUS_NOT_SUPPORTED",
			"GPU_LT_MAX_WORKSPACE":          "CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES",
			"GPU_LT_REDUCTIONS":             "CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK",
			"GPU_LT_REDUCE_IN_COMPUTE_TYPE": "CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE",
			"GPU_LT_BATCH_COUNT":            "CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT",
			"GPU_LT_BATCH_STRIDE":           "CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET",
			"GPU_LT_EPILOGUE":               "CUBLASLT_MATMUL_DESC_EPILOGUE",
			"GPU_LT_EPILOGUE_BIAS":          "CUBLASLT_EPILOGUE_BIAS",
			"GPU_LT_BIAS_POINTER":           "CUBLASLT_MATMUL_DESC_BIAS_POINTER",
			"GPU_LT_INVALID_VALUE":          "CUBLAS_STATUS_INVALID_VALUE",
		})
		c.That("MAJOR_VERSION == 0 && MINOR_VERSION == 1 && PATCH_LEVEL == 2")
		for i, matrix := range "ABCD" {
			c.That("GPU_LT_ALIGNMENT_A + %d == CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_%c_BYTES", i, matrix)
		}
		c.Struct("gpu_lt_choice", "cublasLtMatmulHeuristicResult_t", map[string]string{
			"algorithm": "algo", "workspace": "workspaceSize", "state": "state",
		})
		require.Empty(t, c.Compile(t))
	})
}

// cccl holds headers that the toolkit's own include for half-precision types.
func cccl(t *testing.T) string { return gputest.Dir(t, "cccl/targets/x86_64-linux/include") }

func TestVendorNCCL(t *testing.T) {
	dir := gputest.Dir(t, "nccl")
	c := gputest.Check{
		Headers: []string{"nccl.h"},
		Flags: []string{
			"-I" + dir + "/include",
			"-I" + gputest.Dir(t, "cuda-12.9/targets/x86_64-linux/include"),
			"-I" + cccl(t),
		},
	}
	c.Collectives(vendor().Collectives)
	require.Empty(t, c.Compile(t))

	survey := New(Config{LibraryPath: []string{dir + "/lib"}}).(driver.Surveyor).Survey()
	assert.Equal(t, dir+"/lib/libnccl.so.2", survey.Libraries[3].Path, "every symbol resolves")
	assert.Regexp(t, `^2\.27\.\d+$`, survey.Libraries[3].Version)
	assert.Equal(t, "libnccl.so."+survey.Libraries[3].Version, survey.Libraries[3].File)
}
