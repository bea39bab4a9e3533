// Package simulation tests the whole system on the simulated cloud. A seed picks the
// pools, the changes to their specs, the simulator's switches and the faults. The promises
// are checked throughout. Then the faults stop, and every pool must converge, go quiet and
// delete without a leak. The package holds only tests.
package simulation
