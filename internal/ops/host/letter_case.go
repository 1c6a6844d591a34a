package host

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/kiln-aot/kiln/internal/ops/row"
)

// Unicode's full case mapping is written out here because golang.org/x/text/cases would add 440 KB
// to every program that embeds the runner.

func letterCaseOps() row.Table {
	return row.Table{
		"StringLower": {Host: changeCase('A', appendLower), Why: whyStrings, Infer: row.SameShape},
		"StringUpper": {Host: changeCase('a', appendUpper), Why: whyStrings, Infer: row.SameShape},
	}
}

// changeCase flips the ASCII letters from first on, or uses appendUnicode if the node names an encoding.
func changeCase(first byte, appendUnicode func(result []byte, text []rune) []byte) row.Kernel {
	const letters, caseBit = 26, 0x20
	return func(site row.Site) func(*row.Call) []row.Value {
		encoding := site.Str("encoding")
		ensure(encoding == "" || encoding == "utf-8", "encoding %q is neither empty nor utf-8", encoding)
		return func(c *row.Call) []row.Value {
			var runes []rune
			return rewriteStrings(c, func(result []byte, text string) []byte {
				if encoding != "" {
					text, _, _ = strings.Cut(text, "\x00") // TensorFlow takes it for a C string
					if !isASCII(text) {
						runes = appendRunes(runes[:0], text)
						return appendUnicode(result, runes)
					}
				}
				result = append(result, text...)
				for i, char := range result {
					if char-first < letters {
						result[i] = char ^ caseBit
					}
				}
				return result
			})
		}
	}
}

func isASCII(text string) bool {
	for i := range len(text) {
		if text[i] >= utf8.RuneSelf {
			return false
		}
	}
	return true
}

func appendRunes(runes []rune, text string) []rune {
	for text != "" {
		char, size, _ := nextUTF8(text)
		runes, text = append(runes, char), text[size:]
	}
	return runes
}

func appendLower(result []byte, text []rune) []byte {
	for i, char := range text {
		switch {
		case char == 'İ':
			result = append(result, "i\u0307"...)
		case char == 'Σ' && casedBeside(text, i, -1) && !casedBeside(text, i, 1):
			result = append(result, "ς"...)
		default:
			result = utf8.AppendRune(result, unicode.ToLower(char))
		}
	}
	return result
}

// casedBeside reports whether the nearest character in a direction, marks aside, is a cased letter.
func casedBeside(text []rune, i, direction int) bool {
	const insideWords = "'.:\u00b7\u0387\u055f\u05f4\u2018\u2019\u2024\u2027\ufe13\ufe52\ufe55\uff07\uff0e\uff1a"
	for i += direction; 0 <= i && i < len(text); i += direction {
		char := text[i]
		if !unicode.In(char, unicode.Mn, unicode.Me, unicode.Cf, unicode.Lm, unicode.Sk) &&
			!strings.ContainsRune(insideWords, char) {
			return unicode.In(char, unicode.Lu, unicode.Ll, unicode.Lt, unicode.Other_Lowercase, unicode.Other_Uppercase)
		}
	}
	return false
}

func appendUpper(result []byte, text []rune) []byte {
	// Greek vowels with an iota below come in runs of 16, whose capitals without it start here.
	const firstWithIota, lastWithIota = '\u1f80', '\u1faf'
	capitals := [...]rune{'\u1f08', '\u1f28', '\u1f68'}
	for _, char := range text {
		if firstWithIota <= char && char <= lastWithIota {
			result = append(utf8.AppendRune(result, capitals[(char-firstWithIota)/16]+char%8), "\u0399"...)
		} else if long, ok := longCapitals[char]; ok {
			result = append(result, long...)
		} else {
			result = utf8.AppendRune(result, unicode.ToUpper(char))
		}
	}
	return result
}

// longCapitals holds the other characters whose upper case has several.
var longCapitals = map[rune]string{
	0x00df: "SS", 0x0149: "\u02bcN", 0x01f0: "J\u030c", 0x0390: "\u0399\u0308\u0301", 0x03b0: "\u03a5\u0308\u0301",
	0x0587: "\u0535\u0552", 0x1e96: "H\u0331", 0x1e97: "T\u0308", 0x1e98: "W\u030a", 0x1e99: "Y\u030a",
	0x1e9a: "A\u02be", 0x1f50: "\u03a5\u0313", 0x1f52: "\u03a5\u0313\u0300", 0x1f54: "\u03a5\u0313\u0301",
	0x1f56: "\u03a5\u0313\u0342", 0x1fb2: "\u1fba\u0399", 0x1fb3: "\u0391\u0399", 0x1fb4: "\u0386\u0399",
	0x1fb6: "\u0391\u0342", 0x1fb7: "\u0391\u0342\u0399", 0x1fbc: "\u0391\u0399", 0x1fc2: "\u1fca\u0399",
	0x1fc3: "\u0397\u0399", 0x1fc4: "\u0389\u0399", 0x1fc6: "\u0397\u0342", 0x1fc7: "\u0397\u0342\u0399",
	0x1fcc: "\u0397\u0399", 0x1fd2: "\u0399\u0308\u0300", 0x1fd3: "\u0399\u0308\u0301", 0x1fd6: "\u0399\u0342",
	0x1fd7: "\u0399\u0308\u0342", 0x1fe2: "\u03a5\u0308\u0300", 0x1fe3: "\u03a5\u0308\u0301",
	0x1fe4: "\u03a1\u0313", 0x1fe6: "\u03a5\u0342", 0x1fe7: "\u03a5\u0308\u0342", 0x1ff2: "\u1ffa\u0399",
	0x1ff3: "\u03a9\u0399", 0x1ff4: "\u038f\u0399", 0x1ff6: "\u03a9\u0342", 0x1ff7: "\u03a9\u0342\u0399",
	0x1ffc: "\u03a9\u0399", 0xfb00: "FF", 0xfb01: "FI", 0xfb02: "FL", 0xfb03: "FFI", 0xfb04: "FFL", 0xfb05: "ST",
	0xfb06: "ST", 0xfb13: "\u0544\u0546", 0xfb14: "\u0544\u0535", 0xfb15: "\u0544\u053b", 0xfb16: "\u054e\u0546",
	0xfb17: "\u0544\u053d",
}
