package safetensors_test

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/safetensors"
)

const (
	modelName = "model.safetensors"
	indexName = "model.safetensors.index.json"
)

// A tensor is one to write to a file. Its shape is in JSON.
type tensor struct{ name, dtype, shape, data string }

// oneByte returns a tensor whose only element is the first byte of its name.
func oneByte(name string) tensor { return tensor{name, "U8", "[1]", name[:1]} }

// entry returns a tensor's key and value in a header.
func entry(name, dtype, shape string, begin, end int) string {
	return fmt.Sprintf(`%q:{"dtype":%q,"shape":%s,"data_offsets":[%d,%d]}`, name, dtype, shape, begin, end)
}

func object(entries ...string) string { return "{" + strings.Join(entries, ",") + "}" }

func lengthField(length uint64) string { return string(binary.LittleEndian.AppendUint64(nil, length)) }

// rawFile returns the contents of a file with that header and data, which need not be valid.
func rawFile(header, data string) string { return lengthField(uint64(len(header))) + header + data }

// validFile returns the contents of a file that holds the tensors in that order.
func validFile(tensors ...tensor) string {
	var entries []string
	var data string
	for _, t := range tensors {
		entries = append(entries, entry(t.name, t.dtype, t.shape, len(data), len(data)+len(t.data)))
		data += t.data
	}
	return rawFile(object(entries...), data)
}

// index returns the contents of an index. Its arguments are a tensor's name, its shard's name, and so on.
func index(pairs ...string) string {
	shardOf := lo.SliceToMap(lo.Chunk(pairs, 2), func(pair []string) (string, string) { return pair[0], pair[1] })
	return fmt.Sprintf(`{"metadata":{"total_size":2},"weight_map":%s}`, lo.Must(json.Marshal(shardOf)))
}

// A folder has each file's contents, by name.
type folder map[string]string

// shardedModel returns a model with the tensors "a" and "b", one in each shard.
func shardedModel() folder {
	return folder{
		indexName:       index("a", "1.safetensors", "b", "2.safetensors"),
		"1.safetensors": validFile(oneByte("a")),
		"2.safetensors": validFile(oneByte("b")),
	}
}

// save writes the files to a new folder, and returns its path.
func (f folder) save(t testing.TB) string {
	t.Helper()
	dir := t.TempDir()
	for name, contents := range f {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(contents), 0o600))
	}
	return dir
}

// saveFile writes one file, and returns its path.
func saveFile(t testing.TB, contents string) string {
	t.Helper()
	return filepath.Join(folder{modelName: contents}.save(t), modelName)
}

// open opens a checkpoint that is closed with the test.
func open(t testing.TB, path string) *safetensors.Checkpoint {
	t.Helper()
	c, err := safetensors.Open(path)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, c.Close()) })
	return c
}

// read returns a tensor's bytes.
func read(t testing.TB, c *safetensors.Checkpoint, name string) string {
	t.Helper()
	arg, err := c.Read(name)
	require.NoError(t, err)
	return string(arg.Data)
}
