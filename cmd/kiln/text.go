package main

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/kiln-aot/kiln/artifacts"
	"github.com/kiln-aot/kiln/tensor"
)

func note(cmd *cobra.Command, text string) {
	fmt.Fprintln(cmd.ErrOrStderr(), "note:", printableLines(text))
}

// printable escapes what a terminal would act on, since names come from models.
func printable(text string) string {
	var escaped strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			escaped.WriteRune(r)
		} else {
			escaped.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return escaped.String()
}

// printableLines is printable for text whose line breaks and tabs are our own.
func printableLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = printable(strings.ReplaceAll(line, "\t", "  "))
	}
	return strings.Join(lines, "\n")
}

func printJSON(w io.Writer, value any) error {
	text, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	// JSON lets through some characters that a terminal acts on. They can only be within strings.
	var escaped []byte
	for _, r := range string(text) {
		if r == '\n' || unicode.IsGraphic(r) {
			escaped = utf8.AppendRune(escaped, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, unit)
		}
	}
	_, err = w.Write(append(escaped, '\n'))
	return err
}

// table lines up columns.
type table struct {
	rows    [][]string
	headers int // how many of the rows are not data
}

// newTable starts a table, which has no heading if there are no titles.
func newTable(titles ...string) *table {
	if len(titles) == 0 {
		return &table{}
	}
	return &table{rows: [][]string{titles}, headers: 1}
}

func (t *table) add(cells ...any) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		row[i] = printable(fmt.Sprint(cell))
	}
	t.rows = append(t.rows, row)
}

func (t *table) print(w io.Writer, indent string) {
	widths := map[int]int{}
	for _, row := range t.rows {
		for column, cell := range row {
			widths[column] = max(widths[column], utf8.RuneCountInString(cell))
		}
	}
	for _, row := range t.rows {
		line := indent
		for column, cell := range row {
			line += fmt.Sprintf("%-*s  ", widths[column], cell)
		}
		fmt.Fprintln(w, strings.TrimRight(line, " "))
	}
}

// printSection prints the table under a title, unless it has no data.
func (t *table) printSection(w io.Writer, title string) {
	if len(t.rows) > t.headers {
		fmt.Fprintf(w, "\n%s\n", printable(title))
		t.print(w, "  ")
	}
}

func yesNo(yes bool) string {
	if yes {
		return "yes"
	}
	return "no"
}

func plural(count int, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
}

// scaled prints three digits of an amount, in the largest of the units that it reaches.
func scaled(amount, step float64, units ...string) string {
	unit := 0
	for ; amount >= 999.5 && unit < len(units)-1; unit++ {
		amount /= step
	}
	decimals := 0
	if unit > 0 && amount < 99.95 {
		decimals++
		if amount < 9.995 {
			decimals++
		}
	}
	return strings.TrimSpace(fmt.Sprintf("%.*f %s", decimals, amount, units[unit]))
}

func formatBytes(bytes int64) string   { return scaled(float64(bytes), 1024, "B", "KiB", "MiB", "GiB") }
func formatCount(count float64) string { return scaled(count, 1000, "", "k", "M", "G", "T") }
func formatTime(ms float64) string     { return scaled(ms*1e6, 1000, "ns", "µs", "ms", "s") }

func formatShape(spec artifacts.Spec) string {
	if spec.Shape == nil {
		return "[...]"
	}
	return tensor.Shape(spec.Shape).String()
}

func formatSpec(spec artifacts.Spec) string { return spec.DType + formatShape(spec) }

// formatSome lists the first few names.
func formatSome(names []string, most int) string {
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}
