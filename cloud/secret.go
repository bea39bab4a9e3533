package cloud

import (
	"fmt"
	"io"
	"log/slog"
)

// Secret is text that fmt and slog print as "[redacted]". JSON keeps it, so
// that a spec can be stored; string(s) reveals it.
type Secret string

const redacted = "[redacted]"

// Format implements [fmt.Formatter].
func (Secret) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, redacted) }

// LogValue implements [slog.LogValuer].
func (Secret) LogValue() slog.Value { return slog.StringValue(redacted) }
