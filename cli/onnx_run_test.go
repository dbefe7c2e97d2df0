package cli_test

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/onnx"
	"github.com/reprise/reprise/platform/kernel"
)

// npy returns a file as NumPy saves it, with a header that ends at byte 128.
func npy(descr, fortranOrder, shape string, data []byte) []byte {
	header := fmt.Sprintf("{'descr': '%s', 'fortran_order': %s, 'shape': %s, }", descr, fortranOrder, shape)
	return fmt.Appendf(nil, "\x93NUMPY\x01\x00\x76\x00%-117s\n%s", header, data)
}

func TestONNXRunReadsAndWritesNPY(t *testing.T) {
	rowMajor := kernel.Bytes([]int32{1, 2, 3, 4, 5, 6})
	bigEndian, err := binary.Append(nil, binary.BigEndian, []int32{1, 2, 3, 4, 5, 6})
	require.NoError(t, err)
	matrixModel := identityModel(onnxInt32, "2", "3")
	matrix := npy("<i4", "False", "(2, 3,)", rowMajor)
	scalar := npy("<f2", "False", "()", []byte{0, 0x3c})
	empty := npy("<f4", "False", "(0,)", nil)

	for name, c := range map[string]struct{ model, given, want []byte }{
		"plain":      {matrixModel, npy("<i4", "False", "(2, 3)", rowMajor), matrix},
		"big-endian": {matrixModel, npy(">i4", "False", "(2, 3)", bigEndian), matrix},
		"Fortran":    {matrixModel, npy("<i4", "True", "(2, 3)", kernel.Bytes([]int32{1, 4, 2, 5, 3, 6})), matrix},
		"version 2":  {matrixModel, slices.Concat([]byte("\x93NUMPY\x02\x00\x76\x00\x00\x00"), matrix[10:]), matrix},
		"scalar":     {identityModel(onnxFloat16), scalar, scalar},
		"empty":      {identityModel(onnxFloat32, "n"), empty, empty},
		"bool": {
			identityModel(onnxBool, "2"),
			npy("|b1", "False", "(2,)", []byte{1, 0}), npy("<b1", "False", "(2,)", []byte{1, 0}),
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "new")
			code, _, stderr := reprise(t, "onnx", "run", writeTemp(t, "m.onnx", c.model), "--backend", "sim",
				"--input", "x="+writeTemp(t, "a=b,c.npy", c.given), "--output", dir)
			require.Zero(t, code, stderr)
			got, err := os.ReadFile(filepath.Join(dir, "output_0.npy"))
			require.NoError(t, err)
			assert.Equal(t, c.want, got)
		})
	}
}

func TestONNXRunExplainsABadNPY(t *testing.T) {
	path := writeTemp(t, "m.onnx", identityModel(onnxFloat32, "n"))
	good := npy("<f4", "False", "(2,)", make([]byte, 8))
	for want, file := range map[string][]byte{
		"not a NumPy":             []byte("hello"),
		"ends inside its header":  good[:40],
		"the file has 7":          good[:len(good)-1],
		"version 9":               slices.Concat(good[:6], []byte{9}, good[7:]),
		`its type is "<c8"`:       npy("<c8", "False", "(1,)", make([]byte, 8)),
		"not that of a plain":     npy("<f4", "Maybe", "(2,)", make([]byte, 8)),
		"not a length":            npy("<f4", "False", "(two,)", nil),
		"shape cannot be used":    npy("<f4", "False", "(-2,)", nil),
		"takes 40000000000 bytes": npy("<f4", "False", "(10000000000,)", nil),
	} {
		code, _, stderr := reprise(t, "onnx", "run", path, "--backend", "sim",
			"--input", "x="+writeTemp(t, "bad.npy", file), "--output", t.TempDir())
		assert.Equal(t, 1, code, want)
		assert.Regexp(t, `bad\.npy: .*`+want, stderr)
	}
}

func TestONNXRunKeepsNamesOutOfPaths(t *testing.T) {
	path := writeTemp(t, "m.onnx", model(input("x", onnxBFloat16, "1"),
		node("Neg", "../y", "x"), node("Abs", ".._y", "x"),
		output("../y", onnxBFloat16, "1"), output(".._y", onnxBFloat16, "1")))
	given := filepath.Join(t.TempDir(), "x.pb")
	require.NoError(t, onnx.WriteArray(given, onnx.NewArray([]kernel.BF16{kernel.ToBF16(2)}), ""))
	dir := t.TempDir()
	code, stdout, stderr := reprise(t, "onnx", "run", path, "--backend", "cpu", "--input", "x="+given, "--output", dir)
	require.Zero(t, code, stderr)
	assert.Regexp(t, `output_0.pb +"../y" bf16\[1\]\n.*output_1.pb +".._y"`, stdout)
	for file, want := range map[string]float64{"output_0.pb": -2, "output_1.pb": 2} {
		array, _, err := onnx.ReadArray(filepath.Join(dir, file))
		require.NoError(t, err)
		assert.Equal(t, []float64{want}, array.Float64s())
	}
}

func TestONNXWrongCallsExitWith2(t *testing.T) {
	files := strings.NewReplacer(
		"GATHER", writeTemp(t, "m.onnx", gatherModel()),
		"RESHAPE", writeTemp(t, "m.onnx", reshapeModel()),
		"DOUBLES", writeTemp(t, "a.npy", npy("<f8", "False", "(1,)", make([]byte, 8))),
		"DIR", t.TempDir())
	t.Setenv("REPRISE_BACKEND", "sim")
	for call, want := range map[string]string{
		"nonsense":                            "unknown command",
		"info GATHER --backend tpu":           "tpu",
		"run GATHER":                          "--output",
		"run GATHER --output DIR":             `no --input gives "table"`,
		"run GATHER --output DIR --input z=a": `the model takes ["table"`,
		"run GATHER --precision f8":           "f32, f16 or bf16",
		"test DIR --run (":                    "--run",
		"test DIR --rtol NaN":                 "0 or more",
		"bench GATHER":                        `--dim "rows=N"`,
		"bench GATHER --dim rows=1":           `--dim "ids:0=N"`,
		"bench GATHER --dim rows":             "NAME=N",
		"bench GATHER --dim row=1":            `no dynamic dimension "row"`,
		"bench GATHER --dim rows=99999999999": "over the limit",
		"bench RESHAPE --dim batch=1":         "decides a shape",

		"bench RESHAPE --dim batch=1 --input shape=1.5":                     "cannot hold 1.5",
		"run GATHER --output DIR --input ids=a --input ids=b":               "twice",
		"run GATHER --output DIR --input table=DOUBLES --input ids=DOUBLES": "it was given f64",
	} {
		args := []string{"onnx"}
		for word := range strings.FieldsSeq(call) {
			args = append(args, files.Replace(word))
		}
		code, stdout, stderr := reprise(t, args...)
		assert.Equal(t, 2, code, call)
		assert.Empty(t, stdout, call)
		assert.Contains(t, stderr, want, call)
	}
}
