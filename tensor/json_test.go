package tensor

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var jsonSpecs = map[string]Spec{
	"x": {DType: Float32, Shape: Shape{Unknown, 2}}, "id": {DType: Int64}, "text": {DType: String},
}

var jsonCases = map[string]string{
	`{"inputs": {"x": [[1, 2.5]], "id": 9007199254740993}}`:        "map[id:int64[] 9007199254740993 x:float32[1,2] [[1 2.5]]]",
	`{"signature_name": "s", "instances": [{"id": 1}, {"id": 2}]}`: "map[id:int64[2] [1 2]]",
	`{"id": [3.0, 1e3, 9007199254740993.0]}`:                       "map[id:int64[3] [3 1000 9007199254740993]]",
	`{"x": [NaN, -Infinity, Infinity], "text": "NaN \" NaN"}`:      `map[text:string[] "NaN \" NaN" x:float32[3] [NaN -Inf +Inf]]`,
	`{"text": [{"b64": "/wA="}, {"b64": "_wA"}, "é"]}`:             `map[text:string[3] ["\xff\x00" "\xff\x00" "é"]]`,
	"\ufeff{\r\n\"x\": []\r\n}\r\n":                                "map[x:float32[0,2] []]",
	`{"instances": []}`:                                            "map[id:int64[0] [] text:string[0] [] x:float32[0,2] []]",
	`{"a": [1, 2.5], "b": [true], "c": {"real": 1, "imag": 2}}`:    "map[a:float64[2] [1 2.5] b:bool[1] [true] c:complex128[] (1+2i)]",
}

func TestReadJSON(t *testing.T) {
	for text, want := range jsonCases {
		got, err := decodeJSON([]byte(text), jsonSpecs)
		require.NoError(t, err, text)
		assert.Equal(t, want, fmt.Sprint(got))
	}
}

func TestUnnamedJSONGoesToTheOnlyInput(t *testing.T) {
	for _, key := range []string{"image", "inputs"} {
		for _, text := range []string{
			`["a"]`, `{"inputs": ["a"]}`, `{"instances": ["a"]}`, `{"instances": [{"b64": "YQ=="}]}`, `{"inputs": {"` + key + `": ["a"]}}`,
		} {
			got, err := decodeJSON([]byte(text), map[string]Spec{key: {DType: String}})
			require.NoError(t, err, text)
			assert.Equal(t, map[string]string{key: `string[1] ["a"]`}, describe(got))
		}
	}
}

func TestBadJSON(t *testing.T) {
	for text, want := range map[string]string{
		`{"x": [[1, 2], [3]]}`:                 `key "x": the lists are not rectangular: the item at [1]`,
		`{"x": [1, [2]]}`:                      "not rectangular",
		`{"id": [1, 1.5]}`:                     `key "id": the value 1.5 at [1] cannot be represented as int64`,
		`{"id": NaN}`:                          "the value NaN cannot",
		`{"id": -9223372036854775809}`:         "cannot be represented",
		`{"id": 1e-400}`:                       "cannot be represented",
		`{"x": 1e39}`:                          "cannot be represented",
		`{"x": null}`:                          "the value null cannot",
		`{"x": "1"}`:                           "without quotes",
		`{"x": 1NaN}`:                          "not valid JSON",
		`{"text": 1}`:                          "cannot be represented as string",
		`{"text": {"b64": "!"}}`:               "cannot be represented as string",
		`{"instances": [{"id": 1}, {"x": 1}]}`: `only 1 of the 2 instances have the key "id"`,
		`{"instances": {"id": 1}}`:             "must be a list",
		`{"inputs": [1]}`:                      "without a key, but there are 3 inputs",
		"{\n\"x\": [1,]}":                      "line 2: the file is not valid JSON",
		`{"x": [1`:                             "truncated",
		`{"x": 1} {"x": 2}`:                    "more follows",
		"{\"text\": \"caf\xe9\"}":              "UTF-8",
		`{"x": ` + strings.Repeat("[", 40) + strings.Repeat("]", 40) + "}": "40 dimensions",
	} {
		_, err := decodeJSON([]byte(text), jsonSpecs)
		assert.ErrorContains(t, err, want, text)
	}
}

func TestWriteJSON(t *testing.T) {
	assert.Equal(t, `{"outputs": {
  "id": 9007199254740993,
  "text": ["é\n", {"b64": "/w=="}],
  "x": [[0.1, 2.0], [NaN, -Infinity]]
}}
`, string(written(t, "out.json", Map{
		"x":    Of([]float32{0.1, 2, float32(math.NaN()), float32(math.Inf(-1))}, 2, 2),
		"id":   Of([]int64{1<<53 + 1}),
		"text": Of([]string{"é\n", "\xff"}, 2),
	})))
}

func FuzzJSON(f *testing.F) {
	for text := range jsonCases {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if tensors, err := decodeJSON(data, jsonSpecs); err == nil {
			requireRewritable(t, tensors)
		}
	})
}
