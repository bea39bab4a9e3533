// Package vmo keeps one Flexible scale set without a VM profile, a VMO, for each
// of an owner's pools. Machines join it to be spread over fault domains.
//
// The caller stores a list of [Dependencies]. [Manager.Reconcile] brings the list
// and the sets up to date, and [Manager.Cleanup] removes the sets that are no
// longer wanted. No call waits: store the returned list, even with an error, and
// call again after RequeueAfter until the result is Done. Names are derived and
// ownership is in tags, so a lost list is rebuilt.
package vmo
