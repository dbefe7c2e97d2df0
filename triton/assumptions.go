package triton

import (
	"errors"
	"io/fs"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/reprise/reprise/platform"
	"github.com/reprise/reprise/platform/kernel"
)

// An assumption is what Triton's compiler took for granted of one argument. The code gives wrong results, or faults, if
// that is false.
type assumption struct {
	// multiple divides an integer, or a pointer's address. It is 0 if nothing was assumed.
	multiple int
	// small says that offsets from a pointer fit in 31 bits.
	small bool
}

// Assumptions are not in the JSON. They are attributes in the function's signature, in each of these forms of its code:
//
//	tt.func public @f(%x: !tt.ptr<f32> {tt.divisibility = 16 : i32} loc("x"(#loc)), %n: i32 loc("n"(#loc))) ...
var signatureExtensions = []string{".ttgir", ".ttir", ".source"}

var (
	signaturePattern = regexp.MustCompile(`(?m)^\s*tt\.func public @.*$`)
	quotedPattern    = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)
	multiplePattern  = regexp.MustCompile(`\btt\.divisibility = (\d{1,9})\b`)
	smallPattern     = regexp.MustCompile(`\btt\.pointer_range = 32\b`)
)

// readAssumptions returns one for each parameter. They are empty if no file gives the signature.
func readAssumptions(files fs.FS, name string, params []kernel.Param) ([]assumption, error) {
	assumptions := make([]assumption, len(params))
	var passed []int // the parameters that the function itself has
	for i, p := range params {
		if p.Passing != kernel.Indirect && p.Passing != kernel.Symbol {
			passed = append(passed, i)
		}
	}
	for _, extension := range signatureExtensions {
		text, err := fs.ReadFile(files, name+extension)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, err
		}
		signature := string(signaturePattern.Find(text))
		// Until it is compiled, a descriptor is one parameter, where the code may have several.
		if signature == "" || strings.Contains(signature, "!tt.tensordesc") {
			continue
		}
		parsed := parseSignature(signature)
		if len(parsed) != len(passed) {
			return nil, invalid("%d parameters are declared, but %s has %d; leave out those that are constexpr, "+
				"and any integer that Triton fixed at 1", len(passed), name+extension, len(parsed))
		}
		for i, param := range passed {
			assumptions[param] = parsed[i]
		}
		break
	}
	return assumptions, nil
}

func parseSignature(signature string) []assumption {
	// Outside quotes, a percent sign begins a parameter's name and nothing else.
	params := strings.Split(quotedPattern.ReplaceAllString(signature, ""), "%")[1:]
	assumptions := make([]assumption, len(params))
	for i, param := range params {
		assumptions[i].small = smallPattern.MatchString(param)
		if match := multiplePattern.FindStringSubmatch(param); match != nil {
			assumptions[i].multiple, _ = strconv.Atoi(match[1]) // nine digits fit
		}
	}
	return assumptions
}

// check reports why an argument breaks the assumption. Whatever else is wrong with it is the launch's to report.
func (a assumption) check(p kernel.Param, arg any) error {
	const advice = "use a compilation that does not assume so"
	if p.Access == 0 {
		bits, err := p.DType.ScalarBits(arg)
		if err == nil && a.multiple > 0 && int64(bits)%int64(a.multiple) != 0 {
			return invalid("it is %v, but Triton compiled the kernel for multiples of %d; %s", arg, a.multiple, advice)
		}
		return nil
	}
	t, _ := arg.(*platform.Tensor)
	alignment := min(a.multiple, kernel.MaxAlign)
	switch {
	case t.Alignment() < alignment:
		return invalid("it is aligned to %d bytes, but Triton compiled the kernel for %d; %s",
			t.Alignment(), alignment, advice)
	case a.small && t.Layout().Span() > math.MaxInt32:
		return invalid("it spans %d bytes, but Triton compiled the kernel for under 2 GiB; %s",
			t.Layout().Span(), advice)
	}
	return nil
}
