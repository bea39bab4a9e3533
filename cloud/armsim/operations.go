package armsim

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/world"
)

// computeTimeLayout has seven digits and +00:00 where other providers write Z.
const computeTimeLayout = "2006-01-02T15:04:05.9999999-07:00"

func computeTime(t time.Time) string { return t.UTC().Format(computeTimeLayout) }

func (x *exchange) operationURL(op world.Operation, collection string) string {
	if op.Resource.Is(cloud.TypeDisk) {
		collection = "DiskOperations" // disk-crud:2
	}
	return x.origin + "/subscriptions/" + x.subscription + "/providers/" + x.provider + "/locations/" + url.PathEscape(op.Location) +
		"/" + collection + "/" + op.ID + "?api-version=" + url.QueryEscape(x.query["api-version"])
}

// resultURL is the Location of an operation, which each provider spells its own way.
func (x *exchange) resultURL(op world.Operation) string {
	switch x.provider {
	case providerNetwork:
		return x.operationURL(op, "operationResults")
	case providerAKS:
		return x.operationURL(op, "operationresults")
	}
	return x.operationURL(op, "operations") + "&monitor=true"
}

func (x *exchange) linkOperation(op world.Operation) {
	if op.ID != "" {
		x.header.Set("Azure-AsyncOperation", x.operationURL(op, "operations"))
		x.setRetryAfter(op.RetryAfter)
	}
}

// sendWritten answers a PUT or PATCH with the resource, as get sends it.
func (x *exchange) sendWritten(accepted world.Accepted, get func(*exchange) *armError) *armError {
	if fault := get(x); fault != nil {
		return fault
	}
	if accepted.Created {
		x.status = http.StatusCreated
	}
	x.linkOperation(accepted.Operation)
	return nil
}

// sendAccepted answers a DELETE or POST.
func (x *exchange) sendAccepted(accepted world.Accepted, fault *armError) *armError {
	switch {
	case fault != nil:
		return fault
	case accepted.Absent:
		x.status = http.StatusNoContent
	case accepted.Operation.ID == "":
		x.status = http.StatusOK
	default:
		x.status = http.StatusAccepted
		x.linkOperation(accepted.Operation)
		x.header.Set("Location", x.resultURL(accepted.Operation))
	}
	return nil
}

// operation finds the record, which only the provider that made it knows.
func (x *exchange) operation() (world.Operation, *armError) {
	op, fault := x.call.Poll(x.id.Name())
	if fault == nil && !strings.HasPrefix(strings.ToLower(string(op.Resource.Type())), strings.ToLower(x.provider)) {
		return op, refuse(http.StatusNotFound, "NotFound", "The operation was not found.")
	}
	x.setRetryAfter(op.RetryAfter)
	return op, fault
}

// poll serves Azure-AsyncOperation, where a failed operation is an HTTP 200.
func (x *exchange) poll() *armError {
	if x.query["monitor"] == "true" {
		return x.pollResult()
	}
	op, fault := x.operation()
	if fault != nil {
		return fault
	}
	body := object{"status": string(op.Status)}
	if op.Error != nil {
		body["error"] = errorObject(op.Error)
	}
	if x.provider == providerNetwork {
		return x.send(encode(body))
	}
	format := computeTime
	if x.provider == providerAKS {
		format = func(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }
		x.describeAgentPoolOperation(op, body)
	}
	body["name"], body["startTime"] = op.ID, format(op.Start)
	if !op.End.IsZero() {
		body["endTime"] = format(op.End)
	}
	return x.send(encode(body))
}

// describeAgentPoolOperation adds AKS's free-text status (aks-pool-crud-2025:38),
// and the error that a successful operation carries once a later one has begun
// (aks-pool-crud-2025:60).
func (x *exchange) describeAgentPoolOperation(op world.Operation, body object) {
	pool, fault := x.call.GetAgentPool(op.Resource)
	switch {
	case fault != nil || pool.Provisioning.Settled():
	case op.Status == world.Succeeded:
		body["error"] = object{"code": "NotLatestOperation", "message": "Cannot proceed with the operation. A later one has started."}
	case op.Status == world.InProgress && pool.Provisioning == cloud.Creating:
		machines, _ := x.call.AgentPoolMachines(op.Resource)
		done := 0
		for _, machine := range machines {
			if machine.Provisioning == cloud.Succeeded {
				done++
			}
		}
		body["status"] = fmt.Sprintf("CreatingAgentPool: %d/%d nodes completed", done, len(machines))
	}
}

// pollResult serves Location, which tells the state by its HTTP status.
func (x *exchange) pollResult() *armError {
	op, fault := x.operation()
	switch {
	case fault != nil:
		return fault
	case op.Error != nil:
		return refuse(http.StatusConflict, op.Error.Code, "%s", op.Error.Message)
	case op.Status == world.InProgress:
		x.status = http.StatusAccepted
	case x.provider == providerCompute:
		x.status = http.StatusOK
		return nil
	default:
		x.status = http.StatusNoContent
	}
	x.header.Set("Location", x.resultURL(op))
	if x.provider == providerNetwork {
		x.linkOperation(op)
	}
	return nil
}
