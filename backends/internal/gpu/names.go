//go:build cgo && (cuda || rocm)

package gpu

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/reprise/reprise/platform/kernel"
)

// EntryPoint returns the entry point for a kernel's name, such as "scale" or "ns::scale". If the kernel is not
// extern "C", that is its mangled name. A name that it cannot place is returned as it is, for the runtime to judge.
func (v *Vendor) EntryPoint(code kernel.Code, name string) (string, error) {
	wanted := strings.Split(strings.TrimPrefix(name, "::"), "::")
	last := wanted[len(wanted)-1]
	if !bytes.Contains(code.Data, []byte(strconv.Itoa(len(last))+last)) { // as in any mangled name of it
		return name, nil
	}
	entries := v.Entries(code)
	if slices.Contains(entries, name) {
		return name, nil
	}
	isOther := func(entry string) bool { return !slices.Equal(qualifiedName(entry), wanted) }
	matches := slices.DeleteFunc(entries, isOther)
	switch len(matches) {
	case 0:
		return name, nil
	case 1:
		return matches[0], nil
	default:
		return "", fmt.Errorf("%w: %s may be any of %s; give its template arguments, or one of those names",
			kernel.ErrInvalid, name, strings.Join(matches, ", "))
	}
}

// qualifiedName returns the namespaces in a mangled name, but for unnamed ones, and then the function. In the Itanium
// ABI each is its length and its text, and several are nested between N and E. An L marks a static function.
func qualifiedName(mangled string) (parts []string) {
	rest, isMangled := strings.CutPrefix(mangled, "_Z")
	if !isMangled {
		return nil
	}
	rest, nested := strings.CutPrefix(rest, "N")
	for nested || len(parts) == 0 {
		rest = strings.TrimPrefix(rest, "L")
		text := strings.TrimLeft(rest, "0123456789")
		length, err := strconv.Atoi(rest[:len(rest)-len(text)])
		if err != nil || length > len(text) {
			break
		}
		if !strings.HasPrefix(text, "_GLOBAL__N") {
			parts = append(parts, text[:length])
		}
		rest = text[length:]
	}
	return parts
}

// describeEntries helps someone whose kernel was not found in the code.
func (v *Vendor) describeEntries(code kernel.Code) string {
	const most = 8
	entries := v.Entries(code)
	if len(entries) == 0 {
		return `Name a template's instance in source with its arguments, and a kernel in compressed code by its ` +
			`mangled name unless it is extern "C"`
	}
	if len(entries) > most {
		entries = append(entries[:most], "others")
	}
	return "It has " + strings.Join(entries, ", ")
}
