package host

import (
	"regexp"
	"regexp/syntax"
	"slices"
	"sync"
	"sync/atomic"
	"unicode"
	"unicode/utf8"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/ops/row"
)

func regexOps() row.Table {
	return rowsByNames(row.Table{
		"RegexFullMatch StaticRegexFullMatch": {Host: regexFullMatch, Why: whyStrings, Infer: row.SameShape},
		"RegexReplace StaticRegexReplace":     {Host: regexReplace, Why: whyStrings, Infer: row.SameShape},
	})
}

// pattern is a regular expression that behaves as RE2's.
type pattern struct {
	source string
	regexp *regexp.Regexp
	// strict serves for text that is not UTF-8. Go reads a bad byte as U+FFFD, where RE2 matches nothing.
	strict func() *regexp.Regexp
	// class is set if the pattern is one set of ASCII characters, as in text standardization. A scan
	// for those is far faster than package regexp.
	class    *[256]bool
	repeated bool // the class is followed by +
}

func compilePattern(source string, wholeText bool) *pattern {
	tree, err := syntax.Parse(source, syntax.Perl)
	if err != nil {
		diag.Throwf("the pattern %q is invalid: %w", source, err)
	}
	p := &pattern{source: source}
	if wholeText {
		anchored := []*syntax.Regexp{{Op: syntax.OpBeginText}, tree, {Op: syntax.OpEndText}}
		tree = &syntax.Regexp{Op: syntax.OpConcat, Sub: anchored}
	} else if p.repeated = tree.Op == syntax.OpPlus && tree.Flags&syntax.NonGreedy == 0; p.repeated {
		p.class = asciiClass(tree.Sub[0])
	} else {
		p.class = asciiClass(tree)
	}
	p.regexp = diag.Must(regexp.Compile(tree.String()))
	p.strict = sync.OnceValue(func() *regexp.Regexp {
		excludeRuneError(tree)
		return diag.Must(regexp.Compile(tree.String()))
	})
	return p
}

func asciiClass(tree *syntax.Regexp) *[256]bool {
	ranges := tree.Rune
	if tree.Op == syntax.OpLiteral && len(ranges) == 1 && tree.Flags&syntax.FoldCase == 0 {
		ranges = []rune{ranges[0], ranges[0]}
	} else if tree.Op != syntax.OpCharClass {
		return nil
	}
	var class [256]bool
	for pair := range slices.Chunk(ranges, 2) {
		if pair[1] >= utf8.RuneSelf {
			return nil
		}
		for char := pair[0]; char <= pair[1]; char++ {
			class[char] = true
		}
	}
	return &class
}

func excludeRuneError(tree *syntax.Regexp) {
	switch tree.Op {
	case syntax.OpAnyChar:
		tree.Op, tree.Rune = syntax.OpCharClass, []rune{0, unicode.MaxRune}
	case syntax.OpAnyCharNotNL:
		tree.Op, tree.Rune = syntax.OpCharClass, []rune{0, '\n' - 1, '\n' + 1, unicode.MaxRune}
	}
	if tree.Op == syntax.OpCharClass {
		var ranges []rune
		for pair := range slices.Chunk(tree.Rune, 2) {
			if pair[0] < utf8.RuneError {
				ranges = append(ranges, pair[0], min(pair[1], utf8.RuneError-1))
			}
			if pair[1] > utf8.RuneError {
				ranges = append(ranges, max(pair[0], utf8.RuneError+1), pair[1])
			}
		}
		tree.Rune = ranges
	}
	for _, sub := range tree.Sub {
		excludeRuneError(sub)
	}
}

func (p *pattern) regexpFor(text string) *regexp.Regexp {
	if utf8.ValidString(text) {
		return p.regexp
	}
	return p.strict()
}

// patternOf returns the function that gives a call's pattern: the node's attribute, or its second
// input, which is compiled again only when it changes.
func patternOf(site row.Site, wholeText bool) func(c *row.Call) *pattern {
	if site.Has("pattern") {
		p := compilePattern(site.Str("pattern"), wholeText)
		return func(*row.Call) *pattern { return p }
	}
	var last atomic.Pointer[pattern]
	return func(c *row.Call) *pattern {
		source, p := stringIn(c, 1, "pattern"), last.Load()
		if p == nil || p.source != source {
			p = compilePattern(source, wholeText)
			last.Store(p)
		}
		return p
	}
}

func regexFullMatch(site row.Site) func(*row.Call) []row.Value {
	patternFor := patternOf(site, true)
	return func(c *row.Call) []row.Value {
		p := patternFor(c)
		return mapStrings(c, func(text string) bool { return p.regexpFor(text).MatchString(text) })
	}
}

// rewrite is a parsed replacement, in which \0 to \9 name groups and \\ is a backslash.
type rewrite struct {
	texts  []string // one more than groups
	groups []int
	// broken marks any other escape. RE2 then cuts a global replacement short, and skips a single one.
	broken bool
}

func parseRewrite(source string) rewrite {
	var r rewrite
	var text []byte
	for i := 0; i < len(source) && !r.broken; i++ {
		if source[i] != '\\' {
			text = append(text, source[i])
			continue
		}
		switch i++; {
		case i < len(source) && source[i] == '\\':
			text = append(text, '\\')
		case i < len(source) && '0' <= source[i] && source[i] <= '9':
			r.texts, r.groups, text = append(r.texts, string(text)), append(r.groups, int(source[i]-'0')), nil
		default:
			r.broken = true
		}
	}
	r.texts = append(r.texts, string(text))
	return r
}

// expand appends the replacement for a match, given the bounds of its groups.
func (r *rewrite) expand(result []byte, text string, bounds []int) []byte {
	for i, group := range r.groups {
		result = append(result, r.texts[i]...)
		if start := bounds[2*group]; start >= 0 {
			result = append(result, text[start:bounds[2*group+1]]...)
		}
		checkTextSize(len(result))
	}
	checkTextSize(len(result))
	return append(result, r.texts[len(r.groups)]...)
}

func regexReplace(site row.Site) func(*row.Call) []row.Value {
	patternFor, mostMatches := patternOf(site, false), 1
	if site.Bool("replace_global") {
		mostMatches = -1
	}
	return func(c *row.Call) []row.Value {
		p := patternFor(c)
		var r rewrite
		if site.Has("rewrite") {
			r = parseRewrite(site.Str("rewrite"))
		} else {
			r = parseRewrite(stringIn(c, 2, "rewrite"))
		}
		lacksGroup := len(r.groups) > 0 && slices.Max(r.groups) > p.regexp.NumSubexp()
		if lacksGroup || r.broken && mostMatches == 1 {
			return mapStrings(c, func(text string) string { return text })
		}
		return rewriteStrings(c, func(result []byte, text string) []byte {
			if p.class != nil {
				return p.replaceClass(result, text, &r, mostMatches)
			}
			done := 0
			for _, bounds := range p.regexpFor(text).FindAllStringSubmatchIndex(text, mostMatches) {
				result, done = r.expand(append(result, text[done:bounds[0]]...), text, bounds), bounds[1]
			}
			return append(result, text[done:]...)
		})
	}
}

func (p *pattern) replaceClass(result []byte, text string, r *rewrite, mostMatches int) []byte {
	done := 0
	for i := 0; i < len(text) && mostMatches != 0; i++ {
		if !p.class[text[i]] {
			continue
		}
		start := i
		for p.repeated && i+1 < len(text) && p.class[text[i+1]] {
			i++
		}
		result, done = r.expand(append(result, text[done:start]...), text, []int{start, i + 1}), i+1
		mostMatches--
	}
	return append(result, text[done:]...)
}
