//go:build !unix

package kcache

import "io/fs"

// private trusts the permissions of the user's cache folder.
func private(fs.FileInfo) bool { return true }
