package main

import (
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func Example() {
	main()
	// Output:
	// Created; sets in Azure: 2
	//   web    vmo-web-0398a330
	//   batch  vmo-batch-fdc1423f
	// Rebuilt a lost list; sets in Azure: 2
	//   web    vmo-web-0398a330
	//   batch  vmo-batch-fdc1423f
	// Moved to three fault domains; sets in Azure: 2
	//   web    vmo-web-bedada45
	//   batch  vmo-batch-fdc1423f
	// Deleted; sets in Azure: 0
}
