//go:build !unix && !windows

package native

import "errors"

func mapPages(size int) ([]byte, error) { return make([]byte, size), nil }

func unmapPages([]byte) error { return nil }

func makeExecutable([]byte) error { return errors.ErrUnsupported }
