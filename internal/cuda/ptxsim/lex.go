package ptxsim

import (
	"math"
	"strconv"
	"strings"

	"github.com/kiln-aot/kiln/internal/diag"
)

// lexer splits PTX into words, which keep their dots, and single punctuation marks.
type lexer struct {
	input string
	token string // empty at the end
	start int    // of the token
	end   int
	line  int
}

func (l *lexer) advance() string {
	previous := l.token
	l.skipBlanks()
	l.start = l.end
	switch rest := l.input[l.end:]; {
	case rest == "":
	case rest[0] == '"':
		l.end += 2 + strings.IndexByte(rest[1:], '"')
	case isWordByte(rest[0]):
		for l.end < len(l.input) && l.continuesWord() {
			l.end++
		}
	default:
		l.end++
	}
	l.token = l.input[l.start:l.end]
	return previous
}

func isWordByte(c byte) bool {
	return c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z' || c >= '0' && c <= '9' || strings.IndexByte("_$%.", c) >= 0
}

func (l *lexer) continuesWord() bool {
	switch c, word := l.input[l.end], l.input[l.start:l.end]; c {
	case ':':
		return strings.HasPrefix(l.input[l.end:], "::") || strings.HasSuffix(word, ":")
	case '+', '-': // the exponent of 1.5e-3
		return isNumber(word) && strings.Contains(word, ".") && strings.HasSuffix(strings.ToLower(word), "e")
	default:
		return isWordByte(c)
	}
}

func (l *lexer) skipBlanks() {
	for l.end < len(l.input) {
		rest, skipped := l.input[l.end:], ""
		switch {
		case strings.HasPrefix(rest, "//"):
			skipped, _, _ = strings.Cut(rest, "\n")
		case strings.HasPrefix(rest, "/*"):
			end := strings.Index(rest, "*/")
			if end < 0 {
				diag.Throwf("a comment never ends")
			}
			skipped = rest[:end+2]
		case strings.IndexByte(" \t\r\n", rest[0]) >= 0:
			skipped = rest[:1]
		default:
			return
		}
		l.line += strings.Count(skipped, "\n")
		l.end += len(skipped)
	}
}

func (l *lexer) accept(token string) bool {
	if l.token != token {
		return false
	}
	l.advance()
	return true
}

func (l *lexer) expect(token string) {
	if !l.accept(token) {
		diag.Throwf("expected %q, not %q", token, l.token)
	}
}

func (l *lexer) word() string {
	if l.token == "" || !isWordByte(l.token[0]) {
		diag.Throwf("expected a name, not %q", l.token)
	}
	return l.advance()
}

// skipLine drops a directive that ends with its line.
func (l *lexer) skipLine() {
	for line := l.line; l.line == line && l.token != ""; {
		l.advance()
	}
}

func isNumber(word string) bool { return word != "" && word[0] >= '0' && word[0] <= '9' }

// literal is a number. Its float format is nil for an integer.
type literal struct {
	bits   uint64
	format *format
}

func (l *lexer) literal() literal {
	negative := l.accept("-")
	value, err := parseLiteral(strings.ToLower(l.word()))
	switch {
	case err != nil:
		diag.Throwf("bad number: %w", err)
	case negative && value.format == nil:
		value.bits = -value.bits
	case negative:
		value.bits ^= value.format.signBit()
	}
	return value
}

func parseLiteral(word string) (value literal, err error) {
	switch {
	case strings.HasPrefix(word, "0f") && len(word) == 10:
		value.format = f32
		value.bits, err = strconv.ParseUint(word[2:], 16, 32)
	case strings.HasPrefix(word, "0d") && len(word) == 18:
		value.format = f64
		value.bits, err = strconv.ParseUint(word[2:], 16, 64)
	case strings.Contains(word, "."):
		var x float64
		x, err = strconv.ParseFloat(word, 64)
		value = literal{math.Float64bits(x), f64}
	default:
		value.bits, err = strconv.ParseUint(strings.TrimSuffix(word, "u"), 0, 64)
	}
	return value, err
}

func (l *lexer) integer() int {
	value := l.literal()
	if value.format != nil {
		diag.Throwf("expected an integer")
	}
	return int(value.bits)
}

// as returns the literal's bits in the type of its use.
func (v literal) as(t dtype) uint64 {
	switch {
	case t.class == predicate && v.bits != 0:
		return 1
	case t.class == floating && v.format == nil:
		diag.Throwf("an integer cannot stand for a float")
	case t.class == floating && v.format != t.format:
		return t.format.encode(t.format.round(v.format.decode(v.bits), 0, nearestEven))
	}
	return v.bits & t.mask()
}
