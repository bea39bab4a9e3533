// Package machine runs one Azure VM with its NIC, public IP, disks and
// availability set, and sweeps up what failed attempts leave behind.
//
// [Manager.Create] and [Manager.Delete] never wait. Each call does one pass and
// returns a [Result]: store its Status, even with an error, and call again after
// RequeueAfter until it is Done. Waiting and throttling are not errors. Names are
// derived and ownership is in tags, so losing the Status costs only requests.
//
// The package knows nothing of workloads: drain a machine before deleting it.
package machine
