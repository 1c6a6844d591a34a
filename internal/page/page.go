// Package page writes the HTML page of `kiln inspect --html`.
//
// Text from a model reaches the page only as JSON, and the scripts in assets/ only ever make text nodes of it.
// The page's policy lets nothing load, lets no other script run, and forbids the DOM's ways of parsing markup.
package page

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/kiln-aot/kiln/internal/bundle"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/listing"
)

//go:embed assets
var assets embed.FS

// scripts share one scope, in this order.
var scripts = []string{"dom.js", "layout.js", "scopes.js", "graph.js", "details.js", "tables.js", "arena.js", "main.js"}

// asset joins files with the line ends that a browser hashes.
func asset(names ...string) string {
	var text strings.Builder
	for _, name := range names {
		text.Write(diag.Must(assets.ReadFile("assets/" + name)))
	}
	return strings.ReplaceAll(text.String(), "\r\n", "\n")
}

func allow(inline string) string {
	sum := sha256.Sum256([]byte(inline))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

// Write writes the page. description is an artifacts.Description.
func Write(w io.Writer, title string, b *bundle.Bundle, executables []*listing.Executable, description any) error {
	// The encoder escapes <, > and &, so no name can end the element that holds the data.
	data, err := json.Marshal(map[string]any{
		"title": title, "bundle": description, "graphs": graphs(b),
		"executables": describeExecutables(executables), "weights": describeWeights(b, executables),
	})
	if err != nil {
		return err
	}
	style, script := asset("page.css"), "'use strict';\n"+asset(scripts...)
	policy := fmt.Sprintf("default-src 'none'; script-src %s; style-src %s; base-uri 'none'; form-action 'none'; "+
		"require-trusted-types-for 'script'", allow(script), allow(style))
	// A replacer does not look into what it has put in.
	_, err = strings.NewReplacer("{policy}", policy, "{style}", style, "{script}", script, "{data}", string(data)).
		WriteString(w, asset("page.html"))
	return err
}
