// Package depfile tells Make or Ninja which files a build step read.
package depfile

import (
	"path/filepath"
	"regexp"
	"strings"

	"github.com/kiln-aot/kiln/internal/atomicfile"
	"github.com/kiln-aot/kiln/internal/diag"
)

// Write stores a rule in the syntax that both share. Each source also gets an empty rule, so that Make
// builds the target again, and does not stop, when one has gone.
func Write(path, target string, sources []string) error {
	for _, name := range append([]string{target}, sources...) {
		if strings.ContainsAny(name, "\n\r\t;") || strings.HasSuffix(filepath.ToSlash(name), `\`) {
			return diag.At(diag.Errorf("neither Make nor Ninja can name the file %q", name).WithHint("rename it"), "%s", path)
		}
	}
	rule, emptyRules := asTarget(target)+":", ""
	for _, source := range sources {
		rule += " \\\n  " + strings.ReplaceAll(escape(source), "|", `\|`)
		emptyRules += "\n" + asTarget(source) + ":\n"
	}
	return atomicfile.WriteBytes(path, []byte(rule+"\n"+emptyRules))
}

// special matches a character that needs a backslash, with those before it, which must then be doubled.
var special = regexp.MustCompile(`(\\*)([ #:])`)

// Make would take a rule with a plain = for an assignment, and silently never run the step. Ninja does not undo
// this escape, nor those of | and %: it finds no such file, and always runs the step.
var expansions = strings.NewReplacer("$", "$$", "=", "$(strip =)")

func escape(name string) string {
	return expansions.Replace(special.ReplaceAllString(filepath.ToSlash(name), `$1$1\$2`))
}

func asTarget(name string) string { return strings.ReplaceAll(escape(name), "%", `\%`) }
