--- # shielded
annotations:
  azpool/marks: shielded
  azpool/pool: prod/web
  azpool/undo: scale-down
  cluster-autoscaler.kubernetes.io/scale-down-disabled: "true"
--- # outdated
annotations:
  azpool/marks: outdated
  azpool/pool: prod/web
taints:
- effect: PreferNoSchedule
  key: azpool/outdated
--- # outdated and draining
annotations:
  azpool/drain-started: "2000-01-01T00:00:00Z"
  azpool/emptied: "2000-01-01T00:00:00.1Z"
  azpool/marks: outdated
  azpool/pool: prod/web
  azpool/undo: cordon,load-balancers
labels:
  node.kubernetes.io/exclude-from-external-load-balancers: "true"
taints:
- effect: PreferNoSchedule
  key: azpool/outdated
unschedulable: true
--- # released
{}
