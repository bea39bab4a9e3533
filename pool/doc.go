// Package pool creates, scales, replaces and deletes Azure node pools from inside your
// controller.
//
// Describe a pool with a [Spec], call [Manager.Reconcile], store the [Status] that it
// returns, and call it again after [Result.RequeueAfter]. A pass reads what it must,
// starts a bounded number of writes and returns; it never waits for Azure.
// [Manager.Plan] tells what a pass would do, [Manager.Delete] removes the pool, and
// [Manager.Converge] is the blocking loop for scripts and tests.
//
// A machine is removed only once [Nodes] has drained it, and no action takes the pool
// outside its budget. Ownership and revisions live in Azure tags and drains on the Nodes,
// so a lost Status costs only time.
package pool
