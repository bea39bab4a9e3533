package pool_test

import (
	"runtime/debug"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) {
	// The scenarios allocate much and keep little.
	debug.SetGCPercent(800)
	goleak.VerifyTestMain(m)
}
