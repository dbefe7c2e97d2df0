//go:build cgo && (cuda || rocm)

package gpu

import (
	"slices"
	"strings"
)

// OptionValues returns the value of each option that is one of those flags. A value follows an equals sign or a
// space, or is the next option. That of a flag of one letter, such as -I, may also follow at once.
func OptionValues(options []string, flags ...string) (values []string) {
	for i, option := range options {
		for _, flag := range flags {
			rest, found := strings.CutPrefix(strings.TrimSpace(option), flag)
			value := strings.TrimLeft(rest, "= ")
			switch {
			case !found:
			case rest == "" && i+1 < len(options):
				values = append(values, options[i+1])
			case value != rest, len(flag) == len("-I") && value != "":
				values = append(values, value)
			}
		}
	}
	return values
}

// Without returns the target less its options that are one of those flags.
func (t Target) Without(flags ...string) Target {
	isFlag := func(option string) bool { return OptionValues([]string{option}, flags...) != nil }
	t.Options = slices.DeleteFunc(slices.Clone(t.Options), isFlag)
	return t
}

// With returns the target with more options.
func (t Target) With(options ...string) Target {
	t.Options = slices.Concat(t.Options, options)
	return t
}
