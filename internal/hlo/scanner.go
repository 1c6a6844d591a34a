package hlo

import (
	"strconv"
	"strings"

	"github.com/kiln-aot/kiln/internal/diag"
)

// scanner reads HLO text, skipping spaces and comments before each thing that it is asked for.
type scanner struct {
	text string
	at   int
}

func newScanner(text string) *scanner {
	const byteOrderMark = "\xef\xbb\xbf"
	return &scanner{text: strings.TrimPrefix(text, byteOrderMark)}
}

// located runs work, and puts the line that it had reached in front of its error.
func (s *scanner) located(work func()) error {
	err := diag.Try(work)
	if err == nil {
		return nil
	}
	return diag.At(err, "line %d", 1+strings.Count(s.text[:s.at], "\n"))
}

// rest returns the text from the next thing on.
func (s *scanner) rest() string {
	for {
		rest := strings.TrimLeft(s.text[s.at:], " \t\r\n")
		s.at = len(s.text) - len(rest)
		switch {
		case strings.HasPrefix(rest, "//"):
			s.skipPast("\n")
		case strings.HasPrefix(rest, "/*"):
			s.at += len("/*")
			s.skipPast("*/")
		default:
			return rest
		}
	}
}

func (s *scanner) skipPast(end string) {
	_, after, _ := strings.Cut(s.text[s.at:], end)
	s.at = len(s.text) - len(after)
}

func (s *scanner) atEnd() bool { return s.rest() == "" }

func (s *scanner) sees(symbol string) bool { return strings.HasPrefix(s.rest(), symbol) }

func (s *scanner) accept(symbol string) bool {
	found := s.sees(symbol)
	if found {
		s.at += len(symbol)
	}
	return found
}

func (s *scanner) expect(symbol string) {
	if !s.accept(symbol) {
		s.fail(strconv.Quote(symbol))
	}
}

func (s *scanner) fail(wanted string) {
	const shownBytes = 24
	found, _, _ := strings.Cut(s.rest(), "\n")
	if found == "" {
		diag.Throwf("expected %s, but the text ends", wanted)
	}
	diag.Throwf("expected %s, but found %q", wanted, found[:min(len(found), shownBytes)])
}

func isDigit(char byte) bool { return '0' <= char && char <= '9' }

func isWordByte(char byte) bool {
	return 'a' <= char && char <= 'z' || 'A' <= char && char <= 'Z' || isDigit(char) ||
		strings.IndexByte("_.-+%", char) >= 0
}

// peekWord returns the name, keyword or number that comes next, or "".
func (s *scanner) peekWord() string {
	rest, length := s.rest(), 0
	for length < len(rest) && isWordByte(rest[length]) && !strings.HasPrefix(rest[length:], "->") {
		length++
	}
	return rest[:length]
}

func (s *scanner) acceptWord(word string) bool { return s.peekWord() == word && s.accept(word) }

// word reads a word. If there is none, the error says what it was to be.
func (s *scanner) word(what string) string {
	word := s.peekWord()
	if word == "" {
		s.fail(what)
	}
	s.at += len(word)
	return word
}

func (s *scanner) name() string { return strings.TrimPrefix(s.word("a name"), "%") }

func (s *scanner) integer() int64 { return parseInteger(s.word("an integer")) }

func parseInteger(word string) int64 {
	number, err := strconv.ParseInt(word, 10, 64)
	require(err == nil, "%q is not an integer", word)
	return number
}

func (s *scanner) boolean() bool {
	word := s.word("true or false")
	truth, err := strconv.ParseBool(word)
	require(err == nil, "%q is neither true nor false", word)
	return truth
}

// quoted returns a string's contents, with its escapes left as they are.
func (s *scanner) quoted() string {
	s.expect(`"`)
	for start := s.at; s.at < len(s.text); s.at++ {
		if s.text[s.at] == '"' {
			s.at++
			return s.text[start : s.at-1]
		}
		if s.text[s.at] == '\\' && s.at+1 < len(s.text) {
			s.at++
		}
	}
	s.fail("the end of a string")
	return ""
}

// list reads items between two brackets, such as "{}", with commas between them.
func (s *scanner) list(brackets string, item func()) {
	s.expect(brackets[:1])
	for first := true; !s.accept(brackets[1:]); first = false {
		if !first && !s.accept(",") {
			s.fail(`"," or ` + strconv.Quote(brackets[1:]))
		}
		item()
	}
}

func (s *scanner) integers(brackets string) (numbers []int64) {
	s.list(brackets, func() { numbers = append(numbers, s.integer()) })
	return numbers
}

// skipValue passes over a value that means nothing to us, which ends at a space or comma outside its brackets.
func (s *scanner) skipValue() {
	s.rest()
	for depth := 0; s.at < len(s.text); {
		switch char := s.text[s.at]; {
		case char == '"':
			s.quoted()
			continue
		case depth == 0 && strings.IndexByte(" \t\r\n,)]}", char) >= 0:
			return
		case strings.IndexByte("([{", char) >= 0:
			depth++
		case strings.IndexByte(")]}", char) >= 0:
			depth--
		}
		s.at++
	}
}
