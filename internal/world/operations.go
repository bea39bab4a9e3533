package world

import (
	"net/http"
	"time"

	"github.com/azpool/azpool/cloud"
)

const operationKept = 24 * time.Hour

// hints are an operation's Retry-After values in seconds: in the reply to the
// write, on the first poll and on later polls.
type hints struct{ accept, first, later int }

var (
	hintsCreateVM  = hints{10, 35, 30}
	hintsDeleteVM  = hints{10, 30, 0}
	hintsCreateSet = hints{10, 61, 30}
	hintsUpdateSet = hints{10, 37, 0}
	hintsDeleteSet = hints{10, 10, 30}
	hintsCreateIP  = hints{1, 2, 0}
)

type operation struct {
	Operation
	hints  hints
	polled bool
}

func (w *World) startOperation(resource cloud.ID, location string, h hints) *operation {
	op := &operation{hints: h, Operation: Operation{
		ID: w.newUID(), Resource: resource, Location: location, Status: InProgress,
		Start: w.time(), RetryAfter: time.Duration(h.accept) * time.Second,
	}}
	w.operations[op.ID] = op
	return op
}

func (op *operation) running() bool { return op != nil && op.Status == InProgress }

// finish ends an operation, if there is one and it still runs.
func (w *World) finish(op *operation, err *Error) {
	if !op.running() {
		return
	}
	op.Status, op.End, op.Error, op.RetryAfter = Succeeded, w.time(), err, 0
	if err != nil {
		op.Status = Failed
	}
	w.after(operationKept, func() { delete(w.operations, op.ID) })
}

func (w *World) cancel(op *operation, err *Error) {
	if op.running() {
		w.finish(op, err)
		op.Status = Canceled
	}
}

func (w *World) preempted() *Error {
	err := failure(cloud.CodePreempted, "Operation execution has been preempted by a more recent operation.")
	if w.switches.PreemptionOnlyInMessage {
		err.Code = "InternalOperationError"
	}
	return err
}

// Poll returns an operation's record, or 404 once that has expired.
func (c *Call) Poll(id string) (Operation, *Error) {
	op := c.w.operations[id]
	if op == nil || c.w.strikes(ExpireOperations, "") {
		return Operation{}, refuse(http.StatusNotFound, cloud.NotFound, "NotFound", "The operation was not found.")
	}
	record := op.Operation
	if op.running() {
		hint := op.hints.first
		if op.polled {
			hint = op.hints.later
		}
		record.RetryAfter, op.polled = time.Duration(hint)*time.Second, true
	}
	return record, nil
}
