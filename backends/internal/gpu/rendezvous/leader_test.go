package rendezvous

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// Package backends tests the meeting itself, through collective.Join.
func TestOnlyALoopbackAddressIsKept(t *testing.T) {
	for address, want := range map[string]string{
		"127.0.0.1:7": "127.0.0.1:7",
		"[::1]:7":     "[::1]:7",
		"localhost:7": "localhost:7",
		"192.0.2.1:7": ":7",
		"head:7":      ":7",
	} {
		assert.Equal(t, want, listenAddress(address))
	}
}
