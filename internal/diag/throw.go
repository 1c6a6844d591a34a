package diag

import (
	"fmt"
	"runtime/debug"
)

// thrown marks the panics that Catch turns back into errors.
type thrown struct{ err error }

// Throw abandons the current work and hands err to the nearest Catch. It serves code that nests
// hundreds of fallible calls in expressions (building IR, lowering an op, parsing), where checking
// each one would bury the meaning. A throw never crosses a public API.
func Throw(err error) { panic(thrown{err}) }

// Throwf throws a formatted error.
func Throwf(format string, args ...any) { Throw(Errorf(format, args...)) }

// Catch, when deferred, stores a thrown error in *err. Other panics pass through.
func Catch(err *error) {
	switch failure := recover().(type) {
	case nil:
	case thrown:
		*err = failure.err
	default:
		panic(failure)
	}
}

// Panic is the cause of an error that stands for a fault in kiln.
type Panic struct {
	Value any
	Stack string
}

func (p *Panic) Error() string { return fmt.Sprint(p.Value) }

// Contain is Catch for the top of a goroutine or a request, where a fault must not end the process:
// any other panic becomes an error too.
func Contain(err *error) {
	switch failure := recover().(type) {
	case nil:
	case thrown:
		*err = failure.err
	default:
		cause := &Panic{Value: failure, Stack: string(debug.Stack())}
		*err = Errorf("internal error: %w", cause).WithHint("this is a bug in kiln; please report it")
	}
}

// Try runs work and returns the error that it threw, if any.
func Try(work func()) (err error) {
	defer Catch(&err)
	work()
	return nil
}

// Must returns value, or throws err.
func Must[T any](value T, err error) T {
	if err != nil {
		Throw(err)
	}
	return value
}
