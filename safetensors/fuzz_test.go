package safetensors_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/safetensors"
)

// fuzzFile replaces one file of a model. Open must then give an error that names a file, or else a checkpoint whose
// supported tensors can all be read, and together are no larger than the files.
func fuzzFile(f *testing.F, files folder, fileName string) {
	f.Helper()
	dir := files.save(f)
	f.Add([]byte(files[fileName]))
	f.Fuzz(func(t *testing.T, contents []byte) {
		require.NoError(t, os.WriteFile(filepath.Join(dir, fileName), contents, 0o600))
		c, err := safetensors.Open(dir)
		if err != nil {
			require.ErrorContains(t, err, dir)
			return
		}
		total := 0
		for _, name := range c.Names() {
			arg, err := c.Read(name)
			if err != nil {
				require.ErrorIs(t, err, platform.ErrUnsupported)
			}
			require.Len(t, arg.Data, arg.Layout.Span())
			total += len(arg.Data)
		}
		require.LessOrEqual(t, total, len(contents))
		require.NoError(t, c.Close())
	})
}

func FuzzFile(f *testing.F) {
	for _, damaged := range damagedFiles() {
		f.Add([]byte(damaged.contents))
	}
	valid := validFile(
		tensor{"matrix", "BF16", "[2,2]", "12345678"},
		tensor{"scalar", "BOOL", "[]", "1"},
		tensor{"empty", "F64", "[0]", ""},
		tensor{"packed", "F4", "[2]", "1"},
	)
	fuzzFile(f, folder{modelName: valid}, modelName)
}

func FuzzIndex(f *testing.F) { fuzzFile(f, shardedModel(), indexName) }
