package world

import (
	"net/http"
	"strings"
	"time"

	"github.com/azpool/azpool/cloud"
)

// Group fails if the resource group has been deleted. Any other group exists.
func (c *Call) Group(name string) *Error {
	if c.w.deletedGroups[strings.ToLower(name)] {
		return refuse(http.StatusNotFound, cloud.NotFound, cloud.CodeGroupNotFound, "Resource group '%s' could not be found.", name)
	}
	return nil
}

// PutGroup brings back a deleted resource group, empty.
func (c *Call) PutGroup(name string) { delete(c.w.deletedGroups, strings.ToLower(name)) }

// prefix starts the keys of a group's resources of one type, or with no group all keys.
func (c *Call) prefix(group string, kind cloud.ResourceType) string {
	if group == "" {
		return ""
	}
	return strings.ToLower("/subscriptions/" + c.w.options.Subscription + "/resourceGroups/" + group + "/providers/" + string(kind) + "/")
}

// upperCase reports whether this reply spells resource groups in upper case.
func (c *Call) upperCase() bool { return !c.outside && c.w.strikes(UpperCase, "") }

func upperCaseSet(set *ScaleSet) {
	set.ID = upperGroup(set.ID)
	if set.Template != nil {
		set.Template = new(withIDs(*set.Template, upperGroup))
	}
}

// GetScaleSet returns a scale set.
func (c *Call) GetScaleSet(id cloud.ID) (ScaleSet, *Error) {
	s, err := c.findSet(id, "ResourceNotFound")
	if err != nil {
		return ScaleSet{}, err
	}
	set := s.shown
	if c.upperCase() {
		upperCaseSet(&set)
	}
	if wrong := c.w.trouble(WrongCapacity, ""); wrong != nil && c.reading {
		c.w.recordFault(wrong.name)
		c.w.cure(wrong)
		if set.Capacity = new(wrong.Count); wrong.Count < 0 {
			set.Capacity = nil
		}
	}
	omit(c, &set, setOmissions)
	return set, nil
}

// ListScaleSets lists a group's sets, or with no group the subscription's. key
// is "" or a page's Next.
func (c *Call) ListScaleSets(group, key string) (Page[ScaleSet], *Error) {
	if err := c.Group(group); err != nil {
		return Page[ScaleSet]{}, err
	}
	upper := c.upperCase() || group == ""
	return page(c, c.w.setIndex, c.prefix(group, cloud.TypeScaleSet), key, func(set *ScaleSet, _ time.Duration) {
		if upper {
			upperCaseSet(set)
		}
	})
}

// RequireUniform refuses a Flexible set, as a list of instances with their instance views does.
func (c *Call) RequireUniform(set cloud.ID) *Error {
	if s := c.w.sets[set.Key()]; s != nil && !s.uniform() {
		return badRequest("BadRequest", "Operation 'VirtualMachineScaleSets.virtualMachines.GET' is not allowed on Virtual Machine Scale Set '%s'.", set.Name())
	}
	return nil
}

// ListInstances lists a set's VMs. A Flexible set's have their real IDs.
func (c *Call) ListInstances(set cloud.ID, key string) (Page[VM], *Error) {
	s, err := c.findSet(set, "ParentResourceNotFound")
	if err != nil {
		return Page[VM]{}, err
	}
	upper := c.upperCase()
	return page(c, s.index, "", key, func(v *VM, at time.Duration) { c.finishVM(v, s, at, upper) })
}

// finishVM fills in what a VM shows of its set.
func (c *Call) finishVM(v *VM, s *scaleSet, at time.Duration, upper bool) {
	if s != nil && s.uniform() {
		if set := s.at(at); set != nil {
			v.LatestModel = v.Model == set.Model
			if c.w.switches.InstanceTagsFollowSet {
				v.Tags = set.Tags
			}
		}
		if c.w.switches.InstancesUntagged {
			v.Tags = nil
		}
	}
	if !upper {
		return
	}
	v.ID, v.ScaleSetID, v.AvailabilitySetID = upperGroup(v.ID), upperGroup(v.ScaleSetID), upperGroup(v.AvailabilitySetID)
	v.OSDiskID, v.NICs, v.DataDisks = upperGroup(v.OSDiskID), respelled(v.NICs, upperGroup), copied(v.DataDisks)
	v.Image = cloud.Image(upperGroup(cloud.ID(v.Image)))
	for i := range v.DataDisks {
		v.DataDisks[i].ID = upperGroup(v.DataDisks[i].ID)
	}
}

func (c *Call) findVM(id cloud.ID) (*vm, *Error) {
	if v := c.w.vms[id.Key()]; v != nil {
		return v, nil
	}
	if err := c.Group(id.Group()); err != nil {
		return nil, err
	}
	if !id.Is(cloud.TypeInstance) {
		return nil, notFound("ResourceNotFound", id)
	}
	if _, err := c.findSet(id.Parent(), "ParentResourceNotFound"); err != nil {
		return nil, err
	}
	return nil, notFound("NotFound", id)
}

// GetVM returns a VM or a Uniform instance.
func (c *Call) GetVM(id cloud.ID) (VM, *Error) {
	v, err := c.findVM(id)
	if err != nil {
		return VM{}, err
	}
	shown := v.shown
	c.finishVM(&shown, v.set, c.w.now, c.upperCase())
	omit(c, &shown, vmOmissions)
	return shown, nil
}

// ListVMs lists a group's VMs, those of one Flexible set in it, or with no group
// the subscription's.
func (c *Call) ListVMs(group string, set cloud.ID, key string) (Page[VM], *Error) {
	if err := c.Group(group); err != nil {
		return Page[VM]{}, err
	}
	vms := c.w.vmIndex
	if set != "" {
		vms = nil
		if s := c.w.sets[set.Key()]; s != nil && !s.uniform() {
			vms = s.index
		}
	}
	upper := c.upperCase() || set != "" || group == ""
	return page(c, vms, c.prefix(group, cloud.TypeVM), key, func(v *VM, at time.Duration) {
		c.finishVM(v, nil, at, upper)
		if group == "" && c.w.switches.StatusListOmitsPower {
			v.Power = ""
		}
	})
}

func (c *Call) findPart(id cloud.ID) (*part, *Error) {
	if err := c.Group(id.Group()); err != nil {
		return nil, err
	}
	if p := c.w.parts[id.Key()]; p != nil {
		return p, nil
	}
	return nil, notFound("ResourceNotFound", id)
}

func upperCasePart(p *Part) {
	p.ID, p.SubnetID, p.UsedBy = upperGroup(p.ID), upperGroup(p.SubnetID), respelled(p.UsedBy, upperGroup)
	p.PublicIPs, p.BackendPoolIDs = respelled(p.PublicIPs, upperGroup), respelled(p.BackendPoolIDs, upperGroup)
}

// GetPart returns a NIC, public IP, disk or availability set.
func (c *Call) GetPart(id cloud.ID) (Part, *Error) {
	p, err := c.findPart(id)
	if err != nil {
		return Part{}, err
	}
	shown := p.shown
	if c.upperCase() {
		upperCasePart(&shown)
	}
	omit(c, &shown, partOmissions)
	return shown, nil
}

// ListParts lists a group's parts of one type.
func (c *Call) ListParts(group string, kind cloud.ResourceType, key string) (Page[Part], *Error) {
	if group == "" {
		return Page[Part]{}, invalidParameter("resourceGroupName", "A list of parts needs a resource group.")
	}
	if err := c.Group(group); err != nil {
		return Page[Part]{}, err
	}
	upper := c.upperCase()
	return page(c, c.w.partIndex, c.prefix(group, kind), key, func(p *Part, _ time.Duration) {
		if upper {
			upperCasePart(p)
		}
	})
}
