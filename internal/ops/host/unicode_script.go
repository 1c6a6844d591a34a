package host

import (
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/kiln-aot/kiln/internal/ops/row"
	"github.com/kiln-aot/kiln/internal/tensors"
	"github.com/kiln-aot/kiln/tensor"
)

// ICU's codes for a character of no script, and for a number that is no character.
const (
	unknownScript = 103
	invalidScript = -1
)

// scriptNames lists Go's names of the scripts in the order of ICU's codes. "-" marks a code that no
// character has.
const scriptNames = `
	Common Inherited Arabic Armenian Bengali Bopomofo Cherokee Coptic Cyrillic Deseret Devanagari Ethiopic Georgian
	Gothic Greek Gujarati Gurmukhi Han Hangul Hebrew Hiragana Kannada Katakana Khmer Lao Latin Malayalam Mongolian
	Myanmar Ogham Old_Italic Oriya Runic Sinhala Syriac Tamil Telugu Thaana Thai Tibetan Canadian_Aboriginal Yi Tagalog
	Hanunoo Buhid Tagbanwa Braille Cypriot Limbu Linear_B Osmanya Shavian Tai_Le Ugaritic - Buginese Glagolitic
	Kharoshthi Syloti_Nagri New_Tai_Lue Tifinagh Old_Persian Balinese Batak - Brahmi Cham - - - - Egyptian_Hieroglyphs
	- - - Pahawh_Hmong Old_Hungarian - Javanese Kayah_Li - - Lepcha Linear_A Mandaic - Meroitic_Hieroglyphs Nko
	Old_Turkic Old_Permic Phags_Pa Phoenician Miao - - - - - - Vai - Cuneiform - - Carian - Tai_Tham Lycian Lydian
	Ol_Chiki Rejang Saurashtra SignWriting Sundanese - Meetei_Mayek Imperial_Aramaic Avestan Chakma - Kaithi Manichaean
	Inscriptional_Pahlavi Psalter_Pahlavi - Inscriptional_Parthian Samaritan Tai_Viet - - Bamum Lisu -
	Old_South_Arabian Bassa_Vah Duployan Elbasan Grantha - - Mende_Kikakui Meroitic_Cursive Old_North_Arabian Nabataean
	Palmyrene Khudawadi Warang_Citi - - Mro Nushu Sharada Sora_Sompeng Takri Tangut - Anatolian_Hieroglyphs Khojki
	Tirhuta Caucasian_Albanian Mahajani Ahom Hatran Modi Multani Pau_Cin_Hau Siddham Adlam Bhaiksuki Marchen Newa Osage
	- - - Masaram_Gondi Soyombo Zanabazar_Square Dogra Gunjala_Gondi Makasar Medefaidrin Hanifi_Rohingya Sogdian
	Old_Sogdian Elymaic Nyiakeng_Puachue_Hmong Nandinagari Wancho Chorasmian Dives_Akuru Khitan_Small_Script Yezidi
	Cypro_Minoan Old_Uyghur Tangsa Toto Vithkuqi Kawi Nag_Mundari`

type scriptRange struct{ first, last, code int32 }

// scriptRanges holds the characters of all scripts, in order.
var scriptRanges = sync.OnceValue(func() (ranges []scriptRange) {
	for code, name := range strings.Fields(scriptNames) {
		add := func(first, last, stride uint32) {
			if stride == 1 {
				ranges = append(ranges, scriptRange{int32(first), int32(last), int32(code)})
				return
			}
			for char := first; char <= last; char += stride {
				ranges = append(ranges, scriptRange{int32(char), int32(char), int32(code)})
			}
		}
		if table := unicode.Scripts[name]; table != nil {
			for _, r := range table.R16 {
				add(uint32(r.Lo), uint32(r.Hi), uint32(r.Stride))
			}
			for _, r := range table.R32 {
				add(r.Lo, r.Hi, r.Stride)
			}
		}
	}
	slices.SortFunc(ranges, func(a, b scriptRange) int { return int(a.first - b.first) })
	return ranges
})

func unicodeScript(c *row.Call) []row.Value {
	chars, ranges := tensors.Data[int32](c.In(0)), scriptRanges()
	codes := make([]int32, len(chars))
	for i, char := range chars {
		if char < 0 || char > unicode.MaxRune {
			codes[i] = invalidScript
			continue
		}
		codes[i] = unknownScript
		at, _ := slices.BinarySearchFunc(ranges, char, func(r scriptRange, char int32) int { return int(r.last - char) })
		if at < len(ranges) && ranges[at].first <= char {
			codes[i] = ranges[at].code
		}
	}
	return []row.Value{tensor.Of(codes, c.In(0).Shape()...)}
}
