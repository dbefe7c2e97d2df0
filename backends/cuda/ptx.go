//go:build cuda && cgo

package cuda

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"github.com/reprise/reprise/platform/kernel"
)

// codeUnsupportedPTX is CUDA_ERROR_UNSUPPORTED_PTX_VERSION.
const codeUnsupportedPTX = 222

// uncommented returns PTX without its comments.
func uncommented(ptx []byte) []byte {
	return regexp.MustCompile(`//.*|/\*(?s:.*?)\*/`).ReplaceAll(ptx, nil)
}

// newestPTX holds the newest version of PTX that each version of the driver takes.
var newestPTX = map[int][]int{
	12000: {8, 0}, 12010: {8, 1}, 12020: {8, 2}, 12030: {8, 3}, 12040: {8, 4}, 12050: {8, 5}, 12060: {8, 5},
	12070: {8, 6}, 12080: {8, 7}, 12090: {8, 8}, 13000: {9, 0}, 13010: {9, 1},
}

// ptxVersion returns the major and minor version, or nil if the code does not show them.
func ptxVersion(code []byte) []int {
	found := regexp.MustCompile(`\.version\s+(\d{1,4})\.(\d{1,4})`).FindSubmatch(uncommented(code))
	if found == nil {
		return nil
	}
	major, _ := strconv.Atoi(string(found[1])) // both are a few digits
	minor, _ := strconv.Atoi(string(found[2]))
	return []int{major, minor}
}

// explainLoad gives both versions, if the code failed to load because it is newer than the driver.
func explainLoad(code kernel.Code, result, driverVersion int) string {
	ptx := ptxVersion(code.Data)
	newest := newestPTX[driverVersion]
	tooNew := newest != nil && slices.Compare(ptx, newest) > 0
	if result != codeUnsupportedPTX && !tooNew {
		return ""
	}
	text := "the driver is CUDA " + formatVersion(driverVersion)
	if ptx != nil {
		text = fmt.Sprintf("the PTX is version %d.%d, and %s", ptx[0], ptx[1], text)
	}
	if newest != nil {
		text += fmt.Sprintf(", which takes PTX up to %d.%d", newest[0], newest[1])
	}
	return text + "; upgrade the driver, or compile with a toolkit that is no newer"
}
