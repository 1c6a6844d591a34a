package ir

import (
	"strconv"
	"strings"
)

// CheckError reports a failed Check.
type CheckError struct {
	Source string // the check's Source
	Text   string
}

func (e *CheckError) Error() string { return e.Text }

// FailedCheck returns the error for a check's message and the detail at its failing element.
func FailedCheck(source, message string, detail int64) *CheckError {
	return &CheckError{Source: source, Text: strings.Replace(message, "{}", strconv.FormatInt(detail, 10), 1)}
}
