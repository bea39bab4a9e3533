// Package azpool runs Azure node pools from inside someone else's controller: Uniform
// scale sets, Flexible sets, single VMs and AKS agent pools, with rolling replacement.
//
// This package holds no code. Start with package pool.
//
//	pool             Spec, Status and the Manager: Reconcile, Plan, Delete
//	rollout          the planner, pure
//	machine, vmo     one VM, and Flexible sets, usable without a pool
//	cloud            the types and interfaces that a backend implements
//	cloud/azure      the backend on the Azure SDK
//	cloud/fake       the backend in memory, with faults and a promise checker
//	cloud/armsim     the same simulated world as ARM over HTTP
//	cloud/cloudtest  the conformance suite for backends
//	kube             drains and readiness on Kubernetes, in a module of its own
package azpool
