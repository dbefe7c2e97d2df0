package kernel

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "rewrite the table of element types in reprise.h")

// headerTable returns dtypeTable as the header's macro.
func headerTable() string {
	kinds := map[dtypeKind]string{
		floatKind: "FloatKind", signedKind: "SignedKind", unsignedKind: "UnsignedKind", boolKind: "BoolKind",
	}
	lines := []string{"#define REPRISE_DTYPES(X)"}
	for _, d := range DTypes() {
		row := d.row()
		lines = append(lines,
			fmt.Sprintf("  X(%s, %d, %s, %s, %d, %s)", row.constant, d, row.name, row.cType, row.size, kinds[row.kind]))
	}
	return strings.Join(lines, " \\\n") + "\n"
}

func TestHeaderHasTheTable(t *testing.T) {
	generated := regexp.MustCompile(`(?s)// BEGIN GENERATED[^\n]*\n(.*)// END GENERATED`)
	at := generated.FindStringSubmatchIndex(header)
	require.NotNil(t, at)
	start, end := at[2], at[3]
	if *update {
		require.NoError(t, os.WriteFile(HeaderName, []byte(header[:start]+headerTable()+header[end:]), 0o644))
		return
	}
	assert.Equal(t, headerTable(), header[start:end], "reprise.h is stale; run make generate")
}
