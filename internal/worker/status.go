package worker

import (
	"context"
	"errors"
	"log/slog"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/limits"
	"github.com/kiln-aot/kiln/internal/worker/jit"
)

// causeCodes gives the codes, which pick the client's Python exceptions. Any other error is a bad argument.
var causeCodes = []struct {
	cause error
	code  codes.Code
}{
	{limits.ErrExceeded, codes.ResourceExhausted},
	{jit.ErrNotFound, codes.NotFound},
	{jit.ErrUnsupported, codes.Unimplemented},
	{jit.ErrUninitialized, codes.FailedPrecondition},
	{jit.ErrClosed, codes.Aborted},
	{context.Canceled, codes.Canceled},
	{context.DeadlineExceeded, codes.DeadlineExceeded},
}

// longestMessage keeps an error within the 8 KiB that clients accept in a trailer, where a byte may take three.
const longestMessage = 2000

func statusOf(err error) *status.Status {
	code, message := codes.InvalidArgument, err.Error()
	for _, known := range causeCodes {
		if errors.Is(err, known.cause) {
			code = known.code
		}
	}
	if given, ok := status.FromError(err); ok {
		code, message = given.Code(), given.Message()
	}
	if _, panicked := errors.AsType[*diag.Panic](err); panicked {
		code = codes.Internal
	}
	if len(message) > longestMessage {
		message = message[:longestMessage] + "..."
	}
	return status.New(code, strings.ToValidUTF8(message, "?"))
}

// report logs a failed call, and returns its status.
func (s *Server) report(method string, err error) error {
	result, level := statusOf(err), slog.LevelWarn
	attrs := []any{"method", method, "code", result.Code().String(), "error", result.Message()}
	if fault, panicked := errors.AsType[*diag.Panic](err); panicked {
		level, attrs = slog.LevelError, append(attrs, "stack", fault.Stack)
	} else if result.Code() == codes.Canceled || errors.Is(err, errDraining) {
		level = slog.LevelDebug // this is how every stream ends
	}
	s.logger.Log(context.Background(), level, "call failed", attrs...)
	return result.Err()
}
