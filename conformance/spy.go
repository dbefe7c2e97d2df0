package conformance

import (
	"maps"
	"sync"

	"github.com/reprise/reprise/internal/intercept"
	"github.com/reprise/reprise/platform/driver"
)

// A spy is a driver that counts the calls that are made to another.
type spy struct {
	driver.Driver

	mu    sync.Mutex
	calls map[intercept.Call]int
	held  map[string]int // objects, by kind
}

func newSpy(d driver.Driver) *spy {
	s := &spy{calls: map[intercept.Call]int{}, held: map[string]int{}}
	s.Driver = intercept.Wrap(d, func(call intercept.Call, do func() error) error {
		err := do()
		s.mu.Lock()
		defer s.mu.Unlock()
		s.calls[call]++
		if kind := call.Releases(); kind != "" {
			s.held[kind]--
		}
		if kind := call.Creates(); kind != "" && err == nil {
			s.held[kind]++
		}
		return err
	})
	return s
}

// during returns the calls that are made while f runs.
func (s *spy) during(f func()) map[intercept.Call]int {
	s.mu.Lock()
	clear(s.calls)
	s.mu.Unlock()
	f()
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.calls)
}

// live counts the objects that have not been released, by kind.
func (s *spy) live() map[string]int {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.held, func(_ string, n int) bool { return n == 0 })
	return maps.Clone(s.held)
}
