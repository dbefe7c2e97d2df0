package kernel_test

import (
	"fmt"
	"runtime"
	"sync"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"

	"github.com/reprise/reprise/platform/kernel"
)

// here is small enough to be inlined, and returns the site of its own call.
func here() kernel.Site { return kernel.Here() }

//go:noinline
func hereNotInlined() kernel.Site { return kernel.Here() }

func hereFor(int) kernel.Site { return kernel.Here() }

// storeHere stores the site of its call, and the line that the runtime gives for it.
func storeHere(site *kernel.Site, want *string) {
	*site = kernel.Here()
	_, file, number, _ := runtime.Caller(1)
	*want = fmt.Sprintf("%s:%d", file, number)
}

type locator struct{ _ int }

func (locator) here() kernel.Site { return kernel.Here() }

// line returns its caller's file and line, as the runtime sees them.
//
//go:noinline
func line() string {
	_, file, number, _ := runtime.Caller(1)
	return fmt.Sprintf("%s:%d", file, number)
}

// inlinedCaller is inlined, so it has no frame of its own.
func inlinedCaller(site *kernel.Site, want *string) { storeHere(site, want) }

//go:noinline
func recurse(depth int) (kernel.Site, string) {
	if depth == 0 {
		return here(), line()
	}
	return recurse(depth - 1)
}

type recurser interface {
	recurse(depth int, self recurser) (kernel.Site, string)
}

// An interface calls a value's method through a wrapper, so the frames of this recursion are not adjacent.
//
//go:noinline
func (locator) recurse(depth int, self recurser) (kernel.Site, string) {
	if depth > 0 {
		return self.recurse(depth-1, self)
	}
	_, file, number, _ := runtime.Caller(1)
	return kernel.Here(), fmt.Sprintf("%s:%d", file, number)
}

// siteCases each return a site, and the line that it should be.
var siteCases = map[string]func() (kernel.Site, string){
	"inlined":     func() (kernel.Site, string) { return here(), line() },
	"not inlined": func() (kernel.Site, string) { return hereNotInlined(), line() },
	"from an inlined caller": func() (site kernel.Site, want string) {
		inlinedCaller(&site, &want)
		return site, want
	},
	"through a method value": func() (kernel.Site, string) {
		method := lo.Must(locator{}.here, nil)
		return method(), line()
	},
	"through a pointer's wrapper": func() (kernel.Site, string) {
		l := lo.Must[interface{ here() kernel.Site }](new(locator), nil)
		return l.here(), line()
	},
	"through plumbing":  func() (kernel.Site, string) { return lo.Times(1, hereFor)[0], line() },
	"through sync.Once": func() (kernel.Site, string) { return sync.OnceValue(hereNotInlined)(), line() },
	"under deep plumbing": func() (kernel.Site, string) {
		f := hereNotInlined
		for range 50 {
			f = sync.OnceValue(f)
		}
		return f(), line()
	},
	"in a recursion": func() (kernel.Site, string) { return recurse(3) },
	"after a recursion through a wrapper": func() (kernel.Site, string) {
		locator{}.recurse(1, locator{})
		return locator{}.recurse(0, locator{})
	},
	"deferred": func() (site kernel.Site, want string) {
		defer storeHere(&site, &want)
		return site, want
	},
	"in a panic": func() (site kernel.Site, want string) {
		defer func() { want = recover().(string) }()
		defer storeHere(&site, new(string))
		panic(line())
	},
}

// The first call at a place asks the runtime, and later ones recall its answer.
func TestSitesAreExactEveryTime(t *testing.T) {
	for name, take := range siteCases {
		t.Run(name, func(t *testing.T) {
			for range 3 {
				site, want := take()
				assert.Equal(t, want, site.String())
			}
		})
	}
}

func TestKnownSiteAllocatesNothing(t *testing.T) {
	assert.Zero(t, testing.AllocsPerRun(100, func() { hereNotInlined() }))
}
