package settings_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/settings"
	"github.com/reprise/reprise/platform/kernel"
)

const variable = "REPRISE_FUZZ"

func set(t *testing.T, name, value string) {
	if strings.ContainsRune(value, 0) {
		t.Skip("no variable can hold this")
	}
	t.Setenv(name, value)
}

// An env file that was saved on Windows leaves a carriage return on each value.
func TestLineEndingsAndMarksAreIgnored(t *testing.T) {
	for _, wrap := range []string{"%\r", "\ufeff%\r\n", " % "} {
		spell := func(value string) { t.Setenv(variable, strings.Replace(wrap, "%", value, 1)) }
		spell("ON")
		word, err := settings.Switch(variable, "", "", "off")
		require.NoError(t, err)
		assert.Equal(t, "on", word)
		spell("12")
		n, err := settings.Count(variable, "", 0, 1, 100)
		require.NoError(t, err)
		assert.Equal(t, 12, n)
		spell("/a b")
		assert.Equal(t, "/a b", settings.Text(variable, ""))
		assert.Equal(t, []string{"/a b"}, settings.Paths(variable, nil))
	}
}

func FuzzValue(f *testing.F) {
	for _, seed := range []string{"", " On\r", "0", "+7", "1e3", "a::b", "\xff"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		set(t, variable, value)
		if word, err := settings.Keyword(variable, "", "", "on", "off"); err != nil {
			require.ErrorIs(t, err, kernel.ErrInvalid)
			assert.ErrorContains(t, err, "[on off]")
		} else {
			assert.Contains(t, []string{"", "on", "off"}, word)
			assert.Contains(t, strings.ToLower(value), word)
		}
		if n, err := settings.Count(variable, "", 0, 50, 100); err != nil {
			assert.ErrorContains(t, err, variable)
		} else {
			assert.True(t, n == 50 || n >= 1 && n <= 100 && strings.Contains(value, strconv.Itoa(n)), n)
		}
		assert.NotContains(t, settings.Paths(variable, nil), "")
	})
}

func FuzzWorld(f *testing.F) {
	f.Add("2", "4")
	f.Add("-1", "")
	f.Fuzz(func(t *testing.T, rankText, sizeText string) {
		set(t, "RANK", rankText)
		set(t, "WORLD_SIZE", sizeText)
		if rank, size, err := settings.World(0, 0); err != nil {
			assert.ErrorIs(t, err, kernel.ErrInvalid)
		} else {
			assert.True(t, 0 <= rank && rank < size, "%d of %d", rank, size)
		}
	})
}
