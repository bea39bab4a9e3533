package simulation

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
	"github.com/azpool/azpool/internal/pooltest"
)

// misread is a fault that reaches only direct reads, such as [fake.MissingReads].
type misread func(which fake.Requests, d time.Duration) fake.Fault

// strikableReads numbers the reads of a job's clean run that a fault reaches, and returns those that
// find their resource and are not of a spared type.
func strikableReads(t *testing.T, job pooltest.Job, fault misread, spared []cloud.ResourceType) (numbers []int) {
	r := pooltest.New(t, *job.Spec.DeepCopy(), nil)
	if job.Change != nil {
		r.Converge()
		r.For(5 * time.Minute)
		job.Change(&r.Spec)
	}
	var reached []string
	traced := len(r.Sim.Events())
	r.Sim.Inject(fault(fake.Requests{Match: func(request fake.Request) bool {
		reached = append(reached, request.Path)
		return false
	}}, 0))
	pass := r.Pass
	if job.Deletes {
		pass = r.DeletePass
	}
	r.Repeat(pass, "done", func() bool { return r.Last.Done })

	n := 0
	for _, e := range r.Sim.EventsFrom(traced) {
		if n < len(reached) && e.Kind == fake.EventRequest && e.Method == http.MethodGet && e.Path == reached[n] {
			if n++; e.Status == http.StatusOK && !slices.ContainsFunc(spared, cloud.ID(e.Path).Is) {
				numbers = append(numbers, n)
			}
		}
	}
	if n != len(reached) || n == 0 {
		t.Fatalf("the trace shows %d of the %d reads that the fault reached", n, len(reached))
	}
	return numbers
}

func strikeEveryRead(t *testing.T, fault misread, spared ...cloud.ResourceType) {
	for _, job := range pooltest.Jobs() {
		t.Run(job.Name, func(t *testing.T) {
			t.Parallel()
			want, _ := runJob(job, t, nil, 0)
			for _, n := range strikableReads(t, job, fault, spared) {
				t.Run(fmt.Sprint(n), func(t *testing.T) {
					got, _ := runJob(job, t, func(n int, _ func()) fake.Fault { return fault(fake.Nth(n), 0) }, n)
					if diff := cmp.Diff(want, got); diff != "" {
						t.Errorf("ending (-clean +struck):\n%s", diff)
					}
				})
			}
		})
	}
}

func TestFalse404ToEveryRead(t *testing.T) { strikeEveryRead(t, fake.MissingReads) }

func TestOmittedFieldInEveryRead(t *testing.T) {
	// The fake omits no field of a cluster.
	strikeEveryRead(t, fake.PartialReads, cloud.TypeCluster)
}
