package world

import "time"

// omit drops one field from the reply to a read that a fault has struck.
func omit[T any](c *Call, shown *T, omissions []func(*T)) {
	if c.partialFault != "" {
		c.w.recordFault(c.partialFault)
		omissions[c.w.random.IntN(len(omissions))](shown)
	}
}

var setOmissions = []func(*ScaleSet){
	func(s *ScaleSet) { s.Tags = nil },
	func(s *ScaleSet) { s.Zones = nil },
	func(s *ScaleSet) { s.FaultDomains = 0 },
	func(s *ScaleSet) { s.Capacity = nil },
	func(s *ScaleSet) { s.Created = time.Time{} },
	func(s *ScaleSet) { s.Provisioning = "" },
	func(s *ScaleSet) { s.Template, s.Model, s.Doc = nil, nil, nil },
}

var vmOmissions = []func(*VM){
	func(v *VM) { v.Tags = nil },
	func(v *VM) { v.Zone = "" },
	func(v *VM) { v.UID = "" },
	func(v *VM) { v.Created = time.Time{} },
	func(v *VM) { v.Provisioning = "" },
	func(v *VM) { v.Power, v.AgentReady = "", false },
}

var partOmissions = []func(*Part){
	func(p *Part) { p.Tags = nil },
	func(p *Part) { p.Provisioning = "" },
	func(p *Part) { p.UsedBy = nil },
}

var agentPoolOmissions = []func(*AgentPool){
	func(p *AgentPool) { p.Template.Tags = nil },
	func(p *AgentPool) { p.Count = nil },
	func(p *AgentPool) { p.Provisioning = "" },
}
