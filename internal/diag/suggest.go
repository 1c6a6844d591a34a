package diag

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
)

// List quotes names for a message, and cuts a long list short.
func List(names []string) string {
	const most = 20
	if len(names) == 0 {
		return "none"
	}
	var quoted []string
	for _, name := range names[:min(len(names), most)] {
		quoted = append(quoted, strconv.Quote(name))
	}
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(quoted, ", "), len(names)-most)
	}
	return strings.Join(quoted, ", ")
}

// NearMatches returns the few candidates that a user who typed name most likely meant, best first.
func NearMatches(name string, candidates []string) []string {
	const most, longestName = 5, 500
	if len(name) > longestName {
		return nil
	}
	type match struct {
		name     string
		distance int
	}
	var matches []match
	typed := strings.ToLower(name)
	tolerance := 1 + len(typed)/4
	for _, candidate := range candidates {
		lower := strings.ToLower(candidate)
		extra := len(lower) - len(typed)
		if strings.Contains(lower, typed) {
			matches = append(matches, match{candidate, extra})
		} else if max(extra, -extra) <= tolerance {
			if distance := levenshtein.ComputeDistance(typed, lower); distance <= tolerance {
				matches = append(matches, match{candidate, distance})
			}
		}
	}
	slices.SortFunc(matches, func(a, b match) int {
		return cmp.Or(cmp.Compare(a.distance, b.distance), cmp.Compare(a.name, b.name))
	})
	var names []string
	for _, match := range matches[:min(len(matches), most)] {
		names = append(names, match.name)
	}
	return names
}
