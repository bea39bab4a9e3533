--- # shielded
annotations:
  azpool.dev/marks: shielded
  azpool.dev/pool: prod/web
  azpool.dev/undo: scale-down
  cluster-autoscaler.kubernetes.io/scale-down-disabled: "true"
--- # outdated
annotations:
  azpool.dev/marks: outdated
  azpool.dev/pool: prod/web
taints:
- effect: PreferNoSchedule
  key: azpool.dev/outdated
--- # outdated and draining
annotations:
  azpool.dev/drain-started: "2000-01-01T00:00:00Z"
  azpool.dev/marks: outdated
  azpool.dev/pool: prod/web
  azpool.dev/undo: cordon,load-balancers
labels:
  node.kubernetes.io/exclude-from-external-load-balancers: "true"
taints:
- effect: PreferNoSchedule
  key: azpool.dev/outdated
unschedulable: true
--- # released
{}
