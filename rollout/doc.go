// Package rollout decides how a pool gets from the machines it has to the ones it
// wants. It is pure: it has no context, client or clock, and its decisions are
// values.
//
// [Target.Outdated] splits machines into old and new. [Next] is the planner, a
// sliding window that refills a slot as soon as it frees. [Staircase] limits
// growth per step. Package pool observes and executes around them.
package rollout
