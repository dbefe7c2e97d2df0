package safetensors_test

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/safetensors"
)

const lfsPointer = "version https://git-lfs.github.com/spec/v1\noid sha256:0000\nsize 1000\n"

// A damagedFile is a file's contents, and a part of the error that opening it gives.
type damagedFile struct{ contents, want string }

func damagedFiles() map[string]damagedFile {
	one := func(dtype, shape string, begin, end int) string {
		return rawFile(object(entry("w", dtype, shape, begin, end)), "1234")
	}
	two := func(second string) string { return rawFile(object(entry("a", "U8", "[2]", 0, 2), second), "1234") }
	return map[string]damagedFile{
		"empty":              {"", "it has only 0 bytes"},
		"LFS pointer":        {lfsPointer, "is a Git LFS pointer"},
		"pickle":             {"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19", "is not safetensors"},
		"zip":                {"PK\x03\x04\x00\x00\x00\x00\x00\x00archive/data.pkl", "is not safetensors"},
		"GGUF":               {"GGUF\x03\x00\x00\x00\x23\x01\x00\x00\x00\x00\x00\x00", "is not safetensors"},
		"absurd length":      {lengthField(math.MaxUint64) + "{}", "header too large"},
		"length past end":    {lengthField(99_000_000) + "{}", "ends within its header"},
		"zero length":        {lengthField(0) + "{}", "invalid header"},
		"unclosed JSON":      {rawFile("{", ""), "invalid header"},
		"wrong bracket":      {rawFile("{]", ""), "invalid header"},
		"number as a key":    {rawFile("{1:2}", ""), "invalid header"},
		"text after JSON":    {rawFile("{}{}", ""), "more than white space"},
		"numeric metadata":   {rawFile(`{"__metadata__":{"a":1}}`, ""), `"__metadata__"`},
		"null entry":         {rawFile(`{"w":null}`, ""), "needs a dtype"},
		"one offset":         {rawFile(`{"w":{"dtype":"U8","shape":[0],"data_offsets":[0]}}`, ""), "two data_offsets"},
		"no shape":           {one("F32", "null", 0, 4), "a shape"},
		"fractional shape":   {one("F32", "[1.5]", 0, 4), "1.5"},
		"negative shape":     {one("F32", "[-1,-1]", 0, 4), "negative dimension"},
		"overflowing shape":  {one("U8", "[4611686018427387905,4]", 0, 4), "larger than the limit"},
		"endless shape":      {one("F32", "[1"+strings.Repeat(",1", 40_000)+"]", 0, 4), "the limit is 65536"},
		"wrong size":         {one("F32", "[2]", 0, 4), "f32[2] takes 8 bytes"},
		"negative offset":    {one("F32", "[1]", -4, 0), "negative or out of order"},
		"reversed offsets":   {one("F32", "[1]", 4, 0), "negative or out of order"},
		"data past end":      {one("F32", "[2]", 0, 8), `cut short: tensor "w"`},
		"unknown type's end": {one("F4", "[2]", 0, math.MaxInt), `cut short: tensor "w"`},
		"extra data":         {one("U8", "[1]", 0, 1), "the last 3 bytes"},
		"overlap":            {two(entry("b", "U8", "[3]", 1, 4)), `"a" and "b" overlap`},
		"gap":                {two(entry("b", "U8", "[1]", 3, 4)), `before tensor "b"`},
		"repeated name":      {two(entry("a", "U8", "[2]", 2, 4)), `"a" appears twice`},
	}
}

func TestDamagedFiles(t *testing.T) {
	for name, c := range damagedFiles() {
		path := saveFile(t, c.contents)
		_, err := safetensors.Open(path)
		assert.ErrorContains(t, err, c.want, name)
		assert.ErrorContains(t, err, path, name)
	}
}

func TestFileCutAtAnyByte(t *testing.T) {
	whole := validFile(oneByte("a"), tensor{"b", "F32", "[2]", "12345678"})
	for size := range len(whole) {
		_, err := safetensors.Open(saveFile(t, whole[:size]))
		assert.ErrorContains(t, err, "cut short", "at %d bytes", size)
	}
}

func TestDamagedShardedModels(t *testing.T) {
	for want, changes := range map[string]folder{
		"is not a safetensors index":           {indexName: `{"weight_map":`},
		"weight_map is missing or empty":       {indexName: "{}"},
		indexName + " is a Git LFS pointer":    {indexName: lfsPointer},
		"2.safetensors is a Git LFS pointer":   {"2.safetensors": lfsPointer},
		"3.safetensors: no such file":          {indexName: index("a", "3.safetensors")},
		`tensor "a" is in both`:                {"2.safetensors": validFile(oneByte("a"), oneByte("b"))},
		`"b" in 2.safetensors, which does not`: {"2.safetensors": validFile(oneByte("c"))},
		`"a" in 2.safetensors, which does not`: {indexName: index("a", "2.safetensors", "b", "1.safetensors")},
	} {
		_, err := safetensors.Open(lo.Assign(shardedModel(), changes).save(t))
		assert.ErrorContains(t, err, want)
	}
}

func TestShardNamesMustBePlain(t *testing.T) {
	outside := saveFile(t, validFile(oneByte("a")))
	relative := filepath.Join("..", filepath.Base(filepath.Dir(outside)), modelName)
	for _, shard := range []string{outside, relative, "sub/1.safetensors", `sub\1.safetensors`, "", ".", ".."} {
		_, err := safetensors.Open(folder{indexName: index("a", shard)}.save(t))
		assert.ErrorContains(t, err, "not a plain file name", shard)
	}
}

func TestShardMustBeARegularFile(t *testing.T) {
	dir := folder{indexName: index("a", "sub")}.save(t)
	require.NoError(t, os.Mkdir(filepath.Join(dir, "sub"), 0o700))
	_, err := safetensors.Open(dir)
	assert.ErrorContains(t, err, "sub is not a regular file")
}

func TestOversizeIndex(t *testing.T) {
	dir := shardedModel().save(t)
	require.NoError(t, os.Truncate(filepath.Join(dir, indexName), 100_000_001))
	_, err := safetensors.Open(dir)
	assert.ErrorContains(t, err, "the limit for an index is 100000000")
}
