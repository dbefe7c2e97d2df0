package safetensors_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/reprise/reprise/safetensors"
)

func TestOpenChoosesInAFolder(t *testing.T) {
	other := validFile(oneByte("other"))
	renamed := shardedModel()
	renamed["unet.safetensors.index.json"] = renamed[indexName]
	delete(renamed, indexName)
	for name, c := range map[string]struct {
		files folder
		want  []string
	}{
		"the usual file first":    {lo.Assign(shardedModel(), folder{modelName: other}), []string{"other"}},
		"then the usual index":    {lo.Assign(shardedModel(), folder{"x.safetensors": other}), []string{"a", "b"}},
		"the only file":           {folder{"x.safetensors": other, "config.json": "{}"}, []string{"other"}},
		"an index and its shards": {renamed, []string{"a", "b"}},
	} {
		assert.Equal(t, c.want, open(t, c.files.save(t)).Names(), name)
	}
}

func TestAmbiguousFolderNamesTheCandidates(t *testing.T) {
	dir := folder{
		"unet.safetensors.index.json": index("a", "1.safetensors"),
		"1.safetensors":               validFile(oneByte("a")),
		"vae.safetensors":             validFile(oneByte("b")),
	}.save(t)
	_, err := safetensors.Open(dir)
	assert.EqualError(t, err, dir+" has several checkpoints; open one of unet.safetensors.index.json, vae.safetensors")
}

func TestNothingToOpen(t *testing.T) {
	dir := folder{"pytorch_model.bin": "PK"}.save(t)
	for _, path := range []string{dir, filepath.Join(dir, modelName)} {
		_, err := safetensors.Open(path)
		assert.ErrorIs(t, err, fs.ErrNotExist)
		assert.ErrorContains(t, err, path)
	}
}

func TestHuggingFaceCache(t *testing.T) {
	cache := t.TempDir()
	snapshot := filepath.Join(cache, "snapshots", "revision")
	require.NoError(t, os.MkdirAll(snapshot, 0o700))
	require.NoError(t, os.Mkdir(filepath.Join(cache, "blobs"), 0o700))
	for name, contents := range shardedModel() {
		blob := filepath.Join("blobs", name+".hash")
		require.NoError(t, os.WriteFile(filepath.Join(cache, blob), []byte(contents), 0o600))
		require.NoError(t, os.Symlink(filepath.Join("..", "..", blob), filepath.Join(snapshot, name)))
	}
	for _, name := range []string{".", indexName, "2.safetensors"} {
		c := open(t, filepath.Join(snapshot, name))
		assert.Equal(t, "b", read(t, c, "b"), name)
	}
}

func TestIndexWithAByteOrderMark(t *testing.T) {
	for _, charset := range []encoding.Encoding{unicode.UTF8BOM, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)} {
		files := shardedModel()
		files[indexName] = lo.Must(charset.NewEncoder().String(files[indexName]))
		assert.Equal(t, []string{"a", "b"}, open(t, files.save(t)).Names(), charset)
	}
}

func TestTensorThatTheIndexOmitsIsIncluded(t *testing.T) {
	files := shardedModel()
	files["1.safetensors"] = validFile(oneByte("c"), oneByte("a"))
	assert.Equal(t, []string{"a", "b", "c"}, open(t, files.save(t)).Names())
}

func TestMetadataOfShardsIsMerged(t *testing.T) {
	files := shardedModel()
	files["1.safetensors"] = rawFile(object(`"__metadata__":{"x":"1","y":"1"}`, entry("a", "U8", "[]", 0, 1)), "a")
	files["2.safetensors"] = rawFile(object(entry("b", "U8", "[]", 0, 1), `"__metadata__":{"y":"2"}`), "b")
	c := open(t, files.save(t))
	clear(c.Metadata())
	assert.Equal(t, map[string]string{"x": "1", "y": "2"}, c.Metadata())
	assert.Equal(t, []string{"a", "b"}, c.Names())
}

func TestHeaderWithNoTensors(t *testing.T) {
	for _, header := range []string{"{}", "{}      ", `{"__metadata__":null}`} {
		c := open(t, saveFile(t, rawFile(header, "")))
		assert.Empty(t, c.Names(), header)
		assert.Empty(t, c.Metadata(), header)
	}
}

func TestNoFileIsLeftOpen(t *testing.T) {
	const descriptors = "/proc/self/fd"
	good := shardedModel().save(t)
	bad := lo.Assign(shardedModel(), folder{"2.safetensors": "damaged"}).save(t)
	before, err := os.ReadDir(descriptors)
	if err != nil {
		t.Skip("open files cannot be counted here:", err)
	}
	require.NoError(t, open(t, good).Close())
	_, err = safetensors.Open(bad)
	require.Error(t, err)
	assert.Len(t, lo.Must(os.ReadDir(descriptors)), len(before))
}
