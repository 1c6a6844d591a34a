package export

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

// scope hands out identifiers that differ from each other. For a name that is taken, it holds the
// last number that was tried after it.
type scope map[string]int

func newScope(reserved ...string) scope {
	s := scope{}
	for _, name := range reserved {
		s[name] = 1
	}
	return s
}

// claim returns name, with a number after it if need be, and takes it alone and with each of the suffixes.
func (s scope) claim(name string, suffixes ...string) string {
	suffixes = append([]string{""}, suffixes...)
	isFree := func(candidate string) bool {
		for _, suffix := range suffixes {
			if s[candidate+suffix] > 0 {
				return false
			}
		}
		return true
	}
	candidate := name
	for !isFree(candidate) {
		s[name] = max(s[name], 1) + 1
		candidate = fmt.Sprintf("%s_%d", name, s[name])
	}
	for _, suffix := range suffixes {
		s[candidate+suffix] = 1
	}
	return candidate
}

// words splits a model's name at everything but letters and digits. There is always at least one.
func words(name string) []string {
	const longest = 60 // letters; a name may be of any length
	if runes := []rune(name); len(runes) > longest {
		name = string(runes[:longest])
	}
	found := strings.FieldsFunc(name, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	if len(found) == 0 {
		return []string{"unnamed"}
	}
	return found
}

// goName returns an exported identifier: "input_ids:0" becomes InputIds0.
func goName(name string) string {
	var runes []rune
	for _, word := range words(name) {
		start := len(runes)
		runes = append(runes, []rune(word)...)
		runes[start] = unicode.ToUpper(runes[start])
	}
	if !unicode.IsUpper(runes[0]) { // a digit, or a script without capitals
		return "X" + string(runes)
	}
	return string(runes)
}

// cName returns an identifier in lower-case ASCII, which keeps it clear of most macros and reserved names.
func cName(name string) string {
	var text strings.Builder
	for _, r := range strings.ToLower(strings.Join(words(name), "_")) {
		if text.Len() == 0 && r >= '0' && r <= '9' {
			text.WriteByte('x')
		}
		if r <= unicode.MaxASCII {
			text.WriteRune(r)
		} else {
			fmt.Fprintf(&text, "u%04x", r)
		}
	}
	return text.String()
}

// cReserved lists what a struct's member may not be called: the keywords of C and C++, the types that
// the header uses, and the lower-case macros of compilers and standard headers that take no arguments.
var cReserved = strings.Fields(`alignas alignof and and_eq asm auto bitand bitor bool break case catch char
	char8_t char16_t char32_t class co_await co_return co_yield compl complex concept const const_cast consteval
	constexpr constinit continue contract_assert decltype default delete do double dynamic_cast else enum errno
	explicit export extern false float for friend goto h_addr h_errno if imaginary inline int int8_t int16_t int32_t
	int64_t linux long math_errhandling mutable namespace new noexcept noreturn not not_eq nullptr operator or or_eq
	private protected public register reinterpret_cast requires restrict return sa_handler sa_sigaction short signed
	sizeof st_atime st_ctime st_mtime static static_assert static_cast stderr stdin stdout struct switch template
	this thread_local throw true try typedef typeid typename typeof typeof_unqual uint8_t uint16_t uint32_t uint64_t
	union unix unsigned using virtual void volatile wchar_t while xor xor_eq`)

// goString returns a literal, which is also safe within a comment.
func goString(text string) string { return strconv.Quote(text) }

// cString returns a literal, which is also safe within a // comment. A question mark could start a trigraph.
func cString(text string) string {
	const longest = 1000 // a compiler need not take more than 4095 bytes
	literal := []byte{'"'}
	for _, char := range []byte(text[:min(len(text), longest)]) {
		switch {
		case char == '"' || char == '\\' || char == '?':
			literal = append(literal, '\\', char)
		case char < ' ' || char > '~':
			literal = fmt.Appendf(literal, `\%03o`, char)
		default:
			literal = append(literal, char)
		}
	}
	return string(append(literal, '"'))
}

func joinInts(numbers []int) string {
	texts := make([]string, len(numbers))
	for i, number := range numbers {
		texts[i] = strconv.Itoa(number)
	}
	return strings.Join(texts, ", ")
}
