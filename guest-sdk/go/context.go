package wasmill

import (
	"fmt"
	"time"
)

// Context describes the query and the batch in hand.
type Context struct {
	// QueryID is the same across restarts.
	QueryID   string
	Partition int
	BatchID   uint64
	// Time is processing time. A batch that is run again has the same time.
	Time time.Time
	// Watermark is the zero time until the query has one.
	Watermark time.Time
}

var context Context

// Current returns the context of the running function.
func Current() Context { return context }

type retryable struct{ error }

func (r retryable) Unwrap() error { return r.error }

// Retryable marks a failure that may pass. The host backs off and sends the row, or the key, again.
func Retryable(err error) error {
	if err == nil {
		return nil
	}
	return retryable{err}
}

// Level is the severity of a line in the log.
type Level uint32

// The levels, from the least severe.
const (
	Debug Level = iota
	Info
	Warn
	Error
)

// Logf writes to the function's log, as fmt.Println and the log package also do.
func Logf(level Level, format string, arguments ...any) {
	hostLog(min(level, Error), fmt.Sprintf(format, arguments...))
}

func fromMillis(millis int64) time.Time { return time.UnixMilli(millis).UTC() }
