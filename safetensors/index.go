package safetensors

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxIndexBytes is many times the index of the largest published models.
const maxIndexBytes = 100_000_000

// addShards adds every file that an index lists, and checks that each tensor is where the index says.
func (c *Checkpoint) addShards(indexPath string) error {
	shardOf, err := readIndex(indexPath)
	if err != nil {
		return err
	}
	dir := filepath.Dir(indexPath)
	shards := slices.Compact(slices.Sorted(maps.Values(shardOf)))
	for _, shard := range shards {
		err := c.addFile(filepath.Join(dir, shard))
		if err != nil {
			return fmt.Errorf("a shard of %s: %w", indexPath, err)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(shardOf)) {
		t, found := c.tensors[name]
		if !found || filepath.Base(t.file.Name()) != shardOf[name] {
			return fmt.Errorf("%s puts tensor %q in %s, which does not have it", indexPath, name, shardOf[name])
		}
	}
	return nil
}

// readIndex returns, for each tensor's name, the name of its shard.
func readIndex(path string) (map[string]string, error) {
	file, size, err := openFile(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	if size > maxIndexBytes {
		return nil, fmt.Errorf("%s has %d bytes; the limit for an index is %d", path, size, maxIndexBytes)
	}
	text, err := io.ReadAll(transform.NewReader(file, unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return nil, err
	}

	var index struct {
		ShardOf map[string]string `json:"weight_map"`
	}
	err = json.Unmarshal(text, &index)
	if err != nil {
		return nil, fmt.Errorf("%s is not a safetensors index: %w", path, err)
	}
	if len(index.ShardOf) == 0 {
		return nil, fmt.Errorf("%s is not a safetensors index: its weight_map is missing or empty", path)
	}
	for _, shard := range index.ShardOf {
		if !isPlainName(shard) {
			return nil, fmt.Errorf("%s lists the shard %q, which is not a plain file name", path, shard)
		}
	}
	return index.ShardOf, nil
}

// isPlainName reports whether name can only mean an entry of the index's own folder.
func isPlainName(name string) bool {
	return filepath.IsLocal(name) && name != "." && !strings.ContainsAny(name, `/\`)
}
