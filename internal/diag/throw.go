package diag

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
