package rollout_test

import (
	"fmt"

	"github.com/azpool/azpool/rollout"
)

func ExampleNext() {
	plan := rollout.Next(rollout.Input{
		Budget: rollout.Budget{Replicas: 2, MaxSurge: 1},
		Members: []rollout.Member{
			{Name: "a", Ready: true, Outdated: "the image changed"},
			{Name: "b", Ready: true, Outdated: "the image changed"},
			{Name: "c", Ready: true},
		},
	})
	for _, step := range plan.Drain {
		fmt.Printf("drain %s: %s\n", step.Name, step.Reason)
	}
	for _, wait := range plan.Waits {
		fmt.Println("wait:", wait.Reason)
	}
	// Output:
	// drain a: the image changed
	// wait: no slot for 1 machine: 3 of at most 3 exist
	// wait: 1 machine cannot drain yet: 2 available, and the floor is 2
}

func ExampleStaircase() {
	for count := 8; count != 20; {
		count = rollout.Staircase(count, 20, 5)
		fmt.Println(count)
	}
	// Output:
	// 13
	// 18
	// 20
}

func ExampleTarget_Outdated() {
	target := rollout.Target{Sizes: []string{"Standard_D8s_v5"}}
	fmt.Printf("%q\n", target.Outdated(rollout.Evidence{Size: "Standard_D4s_v5"}))
	fmt.Printf("%q\n", target.Outdated(rollout.Evidence{}))
	// Output:
	// "size is Standard_D4s_v5, not Standard_D8s_v5"
	// ""
}

func ExampleAmount() {
	fmt.Println(rollout.Percent(25).RoundUp(50))
	fmt.Println(rollout.Percent(25).RoundDown(50))
	// Output:
	// 13 <nil>
	// 12 <nil>
}
