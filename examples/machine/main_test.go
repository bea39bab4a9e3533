package main

import (
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func Example() {
	main()
	// Output:
	// Starting a create, then dropping its status
	//   waiting: bastion-ip: it is updating
	//   waiting: the VM is being made
	// bastion is Running; VMs ever made: 1
	//   Hostname     bastion
	//   InternalDNS  bastion
	//   InternalDNS  bastion.simulated.bx.internal.cloudapp.net
	//   InternalIP   10.0.0.5
	//   ExternalIP   20.0.0.4
	//   ExternalDNS  bastion-46ad99ae9aca.westeurope.cloudapp.azure.com
	// Deleting
	//   waiting: the VM is being deleted
	// Resources left: 0
}
