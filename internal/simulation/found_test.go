package simulation

import "testing"

// Each of these seeds once broke a promise, in a way too rare for the first thousand to meet.
// A change to how seeds are drawn makes them ordinary ones; a soak finds their like again.
func TestSeedsThatFoundFaults(t *testing.T) {
	for seed, fault := range map[uint64]string{
		4277:  "a failed instance hid a new one in the capacity",
		20884: "a lagging list showed a leftover IP in use",
		21043: "a clock that ran ahead timed new machines out",
		28003: "a list lacked a failed instance after a restart",
		31853: "the Node of a reused instance ID was forgotten",
		33600: "a named removal waited on a failed agent pool",
		38336: "the second list of a call was always paced out",
		41025: "an agent pool was done with its upgrade unfinished",
		44308: "an eviction went unseen where lists omit the power state",
		53946: "a named removal lowered an outside scaler's count",
		58163: "another writer left failed instances behind",
		64079: "machines that never joined were not tried again after a restart",
		73540: "a predecessor grew unseen",
		86569: "a machine without a Node lost its health unseen",
		88505: "freeing a model never ended",
		94280: "a lagging list brought a deleting machine back",
		98372: "an older ledger on another set hid our surge",
	} {
		if f := newRun(t.Context(), seed).play(); f != nil {
			t.Errorf("seed %d, in which %s: %s: %s", seed, fault, f.kind, f.detail)
		}
	}
}
