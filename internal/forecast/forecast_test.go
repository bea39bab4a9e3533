package forecast_test

import (
	"testing"
	"time"

	"github.com/azpool/azpool/internal/forecast"
)

func TestNothingToDoOrNoSlotCostsNothing(t *testing.T) {
	for _, job := range []forecast.Job{{Size: 50, Slots: 13}, {Size: 50, Replace: 50}} {
		if took, requests := job.Estimate(); took != 0 || requests != 0 {
			t.Errorf("%+v takes %v and %d requests", job, took, requests)
		}
	}
}

func TestEstimateFollowsTheJob(t *testing.T) {
	base := forecast.Job{Replace: 50, Size: 50, Slots: 13}
	baseTime, baseRequests := base.Estimate()
	if again, _ := base.Estimate(); again != baseTime || baseRequests < 2*base.Replace {
		t.Fatalf("takes %v, then %v, and %d requests", baseTime, again, baseRequests)
	}
	for name, tc := range map[string]struct {
		change func(*forecast.Job)
		slower bool
	}{
		"fewer slots":      {func(j *forecast.Job) { j.Slots = 2 }, true},
		"a staircase":      {func(j *forecast.Job) { j.Step = 1 }, true},
		"a canary":         {func(j *forecast.Job) { j.Canaries, j.Soak = 1, 10*time.Minute }, true},
		"a Uniform set":    {func(j *forecast.Job) { j.Batched = true }, true},
		"an agent pool":    {func(j *forecast.Job) { j.Managed = true }, true},
		"more slots":       {func(j *forecast.Job) { j.Slots = 500 }, false},
		"nothing to drain": {func(j *forecast.Job) { j.NoDrain = true }, false},
		"only growing":     {func(j *forecast.Job) { j.Add, j.Replace = 50, 0 }, false},
		"only shrinking":   {func(j *forecast.Job) { j.Remove, j.Replace = 50, 0 }, false},
	} {
		job := base
		tc.change(&job)
		if took, requests := job.Estimate(); took <= 0 || took == baseTime || took > baseTime != tc.slower || requests <= 0 {
			t.Errorf("%s: %v and %d requests, against %v", name, took, requests, baseTime)
		}
	}
}
