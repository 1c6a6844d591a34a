// Package diag defines the errors that users see: where, what, and what to do next.
package diag

import (
	"errors"
	"fmt"
)

// Error is a failure described in the model's own names.
type Error struct {
	Where string // such as `signature "serving_default", input "image"`; may be empty
	Text  string // what is wrong
	Hint  string // what to do next; may be empty
	Cause error  // for errors.Is and errors.As; its text is already part of Text
}

// Errorf returns an error without a place or hint. A %w verb sets the cause.
func Errorf(format string, args ...any) *Error {
	err := fmt.Errorf(format, args...)
	return &Error{Text: err.Error(), Cause: errors.Unwrap(err)}
}

// WithHint sets the remedy and returns e.
func (e *Error) WithHint(format string, args ...any) *Error {
	e.Hint = fmt.Sprintf(format, args...)
	return e
}

func (e *Error) Error() string {
	message := e.Text
	if e.Where != "" {
		message = e.Where + ": " + message
	}
	if e.Hint != "" {
		message += "\n  hint: " + e.Hint
	}
	return message
}

func (e *Error) Unwrap() error { return e.Cause }

// At puts a place in front of the places that err already names. It returns nil for nil.
func At(err error, format string, args ...any) error {
	if err == nil {
		return nil
	}
	where := fmt.Sprintf(format, args...)
	inner, ok := err.(*Error) //nolint:errorlint // a wrapped Error has text around it that must stay
	if !ok {
		return &Error{Where: where, Text: err.Error(), Cause: err}
	}
	outer := *inner
	outer.Where = where
	if inner.Where != "" {
		outer.Where += ", " + inner.Where
	}
	return &outer
}
