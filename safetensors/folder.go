package safetensors

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/samber/lo"
)

const (
	fileSuffix  = ".safetensors"
	indexSuffix = ".safetensors.index.json"
)

// findCheckpoint returns path itself or, if that is a folder, the path of the file or index to open in it.
func findCheckpoint(path string) (string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return "", err
	}
	if !info.IsDir() {
		return path, nil
	}
	name, err := chooseInFolder(path)
	if err != nil {
		return "", err
	}
	return filepath.Join(path, name), nil
}

// chooseInFolder returns the name of a folder's checkpoint.
func chooseInFolder(dir string) (string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return "", err
	}
	names := lo.FilterMap(entries, func(entry fs.DirEntry, _ int) (string, bool) {
		name := entry.Name()
		return name, strings.HasSuffix(name, fileSuffix) || strings.HasSuffix(name, indexSuffix)
	})
	for _, usual := range []string{"model" + fileSuffix, "model" + indexSuffix} {
		if slices.Contains(names, usual) {
			return usual, nil
		}
	}

	candidates, err := withoutShards(dir, names)
	if err != nil {
		return "", err
	}
	switch len(candidates) {
	case 0:
		return "", fmt.Errorf("looking for a %s file in %s: %w", fileSuffix, dir, fs.ErrNotExist)
	case 1:
		return candidates[0], nil
	default:
		return "", fmt.Errorf("%s has several checkpoints; open one of %s", dir, strings.Join(candidates, ", "))
	}
}

// withoutShards drops the names that an index among them lists, since an index and its shards are one checkpoint.
func withoutShards(dir string, names []string) ([]string, error) {
	var shards []string
	for _, name := range names {
		if !strings.HasSuffix(name, indexSuffix) {
			continue
		}
		shardOf, err := readIndex(filepath.Join(dir, name))
		if err != nil {
			return nil, err
		}
		shards = append(shards, lo.UniqValues(shardOf)...)
	}
	return lo.Without(names, shards...), nil
}
