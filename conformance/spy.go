package conformance

import (
	"maps"
	"slices"
	"sync"

	"github.com/reprise/reprise/internal/intercept"
	"github.com/reprise/reprise/platform/driver"
)

// A spy is a driver that counts the calls that are made to another.
type spy struct {
	driver.Driver
	// rewrite, if set, replaces each command that is submitted to a stream.
	rewrite func(driver.Command) driver.Command
	// rehearse, if set, returns a launch to submit ahead of each launch.
	rehearse func(*driver.Launch) *driver.Launch
	// hide, if set, takes capabilities away from each device that is opened.
	hide func(*driver.Capabilities)
	// launchErr, if set, fails each launch of a graph before the driver sees it.
	launchErr error

	mu     sync.Mutex
	calls  map[intercept.Method]int
	held   map[string]int // objects, by kind
	opened []int
	// parents has, for each node of the latest capture, the nodes that it follows.
	parents map[driver.Node][]driver.Node
	// early counts the nodes of the latest capture that start early.
	early int
}

func newSpy(d driver.Driver) *spy {
	s := &spy{calls: map[intercept.Method]int{}, held: map[string]int{}}
	s.Driver = intercept.Wrap(d, s.watch)
	return s
}

func (s *spy) watch(c *intercept.Call, do func() error) error {
	if c.Method == intercept.Submit && s.rewrite != nil {
		c.Command = s.rewrite(c.Command)
	}
	if c.Method == intercept.Launch && s.launchErr != nil {
		return s.launchErr
	}
	if err := s.submitRehearsal(c, do); err != nil {
		return err
	}
	err := do()
	if c.Method == intercept.Open && s.hide != nil {
		s.hide(&c.Capabilities)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls[c.Method]++
	if kind := c.Method.Releases(); kind != "" {
		s.held[kind]--
	}
	if kind := c.Method.Creates(); kind != "" && err == nil {
		s.held[kind]++
	}
	switch c.Method {
	case intercept.Open:
		s.opened = append(s.opened, c.Index)
	case intercept.BeginCapture:
		s.parents = map[driver.Node][]driver.Node{}
		s.early = 0
	case intercept.Add:
		s.parents[c.Node] = slices.Clone(c.After)
		if launch, ok := c.Command.(*driver.Launch); ok && launch.Early {
			s.early++
		}
	}
	return err
}

func (s *spy) submitRehearsal(c *intercept.Call, do func() error) error {
	launch, isLaunch := c.Command.(*driver.Launch)
	if c.Method != intercept.Submit || !isLaunch || s.rehearse == nil {
		return nil
	}
	c.Command = s.rehearse(launch)
	err := do()
	c.Command = launch
	return err
}

// during returns the calls that are made while f runs.
func (s *spy) during(f func()) map[intercept.Method]int {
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

// leaves counts the nodes of the latest capture that no other follows.
func (s *spy) leaves() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	leaves := maps.Clone(s.parents)
	for _, parents := range s.parents {
		for _, parent := range parents {
			delete(leaves, parent)
		}
	}
	return len(leaves)
}

// earlyStarts counts the nodes of the latest capture that start early.
func (s *spy) earlyStarts() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.early
}
