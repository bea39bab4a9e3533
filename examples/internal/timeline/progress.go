package timeline

import (
	"fmt"
	"io"
	"time"

	"github.com/azpool/azpool/pool"
)

// Progress prints a line now and then while a pool converges.
type Progress struct {
	out   io.Writer
	now   func() time.Time
	every time.Duration

	start, printed time.Time
	line, alarm    string
}

// NewProgress prints a change in the counts at most once every so often, and a
// new stall, error or end at once.
func NewProgress(out io.Writer, now func() time.Time, every time.Duration) *Progress {
	return &Progress{out: out, now: now, every: every, start: now()}
}

// heartbeats is after how many intervals an unchanged line is repeated.
const heartbeats = 10

// OnPass fits [pool.ConvergeOptions].
func (p *Progress) OnPass(res pool.Result, err error) {
	line, alarm := "not read yet", ""
	if c := res.Status.Counts; c != nil && res.Status.Is(pool.Deleting) {
		line = fmt.Sprintf("%d left", c.Total)
	} else if c != nil {
		line = fmt.Sprintf("%d/%d up to date, %d ready, %d in all", c.Updated, c.Desired, c.Ready, c.Total)
	}
	note := ""
	switch stalled := res.Status.Condition(pool.Stalled); {
	case err != nil:
		alarm, note = "error", "will retry: "+err.Error()
	case res.Done:
		alarm, note = "done", "done"
	case stalled.Status == pool.True:
		alarm, note = string(stalled.Reason), "stalled: "+stalled.Message
	case len(res.Waits) > 0:
		note = res.Waits[0].Message
	}
	quiet := p.now().Sub(p.printed)
	alarming := alarm != "" && alarm != p.alarm
	if !alarming && (quiet < p.every || line == p.line && quiet < heartbeats*p.every) {
		return
	}
	p.printed, p.line, p.alarm = p.now(), line, alarm
	if note != "" {
		line += "; " + note
	}
	_, _ = fmt.Fprintf(p.out, "%8s  %s\n", Clock(p.now().Sub(p.start)), line)
}
