package armsim

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/world"
)

// Load puts resources that already exist into the world, for tests of adoption.
// Each document is the JSON of a GET, or of a list, of scale sets, their Uniform
// instances, VMs, NICs, public IPs, disks, availability sets, AKS clusters or
// agent pools, in any order. Every field is kept. What is loaded is at once
// Succeeded and running, with Ready Nodes, and makes no request.
//
// A scale set gets the instances that come in the same call, or new ones up to
// its capacity if none do. A VM gets a NIC if its own is not loaded. A cluster
// keeps only its name, location and version, and its pools. On an error, what was
// loaded before it stays.
func (s *Server) Load(documents ...[]byte) error {
	resources, err := s.parseResources(documents)
	if err != nil {
		return fmt.Errorf("armsim: load: %w", err)
	}
	for _, doc := range resources {
		if err := s.load(doc, resources); err != nil {
			return fmt.Errorf("armsim: load %s: %w", doc.id("id"), err)
		}
	}
	return nil
}

// loadOrder puts what is referred to before what refers to it.
var loadOrder = []cloud.ResourceType{
	cloud.TypeCluster, cloud.TypeAgentPool, cloud.TypeScaleSet, cloud.TypeInstance, cloud.TypeAvailabilitySet,
	cloud.TypePublicIP, cloud.TypeNIC, cloud.TypeVM, cloud.TypeDisk,
}

func loadRank(doc object) int { return slices.IndexFunc(loadOrder, doc.id("id").Is) }

func (s *Server) parseResources(documents [][]byte) ([]object, error) {
	var resources []object
	for i, data := range documents {
		doc, err := parseObject(data)
		if err != nil {
			return nil, fmt.Errorf("document %d: %w", i, err)
		}
		items := doc.children("value")
		if !doc.has("value") {
			items = []object{doc}
		}
		for _, item := range items {
			id, err := cloud.ParseID(item.text("id"))
			switch {
			case err != nil:
				return nil, fmt.Errorf("document %d: id: %w", i, err)
			case loadRank(item) < 0:
				return nil, fmt.Errorf("document %d: the simulator has no %s", i, id.Type())
			case !strings.EqualFold(id.Subscription(), s.subscription):
				return nil, fmt.Errorf("document %d: %s is not in subscription %s", i, id, s.subscription)
			}
			item = item.clone()
			item["id"] = string(respellGroup(id, "resourceGroups", func(name string) string { return name }))
			item.set("location", normalLocation(item.text("location")))
			resources = append(resources, item)
		}
	}
	slices.SortStableFunc(resources, func(a, b object) int { return cmp.Compare(loadRank(a), loadRank(b)) })
	return resources, nil
}

func (s *Server) load(doc object, all []object) error {
	id := doc.id("id")
	if id.Is(cloud.TypeCluster) {
		version := cmp.Or(doc.text("properties.currentKubernetesVersion"), doc.text("properties.kubernetesVersion"))
		s.world.AddCluster(id.Group(), id.Name(), doc.text("location"), version)
	}
	return s.world.Seed(func(call *world.Call) (fault *armError) {
		switch {
		case id.Is(cloud.TypeCluster):
			return loadProfiles(call, doc, all)
		case id.Is(cloud.TypeAgentPool):
			_, fault = call.PutAgentPool(agentPoolWrite(id, doc))
		case id.Is(cloud.TypeScaleSet):
			return loadSet(call, doc, all)
		case id.Is(cloud.TypeInstance):
			return loadInstance(call, doc)
		case id.Is(cloud.TypeVM):
			return loadVM(call, doc, all)
		default:
			return loadPart(call, doc)
		}
		return fault
	})
}

// loadProfiles loads the pools that a cluster lists and no other document gives.
func loadProfiles(call *world.Call, cluster object, all []object) *armError {
	for _, profile := range cluster.children("properties.agentPoolProfiles") {
		id := cluster.id("id") + "/agentPools/" + profile.id("name")
		if len(matching(all, "id", string(id))) > 0 {
			continue
		}
		profile.remove("name")
		if _, fault := call.PutAgentPool(agentPoolWrite(id, object{"properties": profile})); fault != nil {
			return fault
		}
	}
	return nil
}

func loadSet(call *world.Call, doc object, all []object) *armError {
	id := doc.id("id")
	addSetDefaults(doc)
	write := setWrite(id, doc)
	write.IfNoneMatch = true
	hasMembers := slices.ContainsFunc(all, func(other object) bool {
		return other.has("properties") && id.Equal(other.id("id").Parent()) || id.Equal(other.id("properties.virtualMachineScaleSet.id"))
	})
	if hasMembers && write.Capacity != nil {
		write.Capacity = new(0)
	}
	_, fault := call.PutScaleSet(write)
	return fault
}

func loadInstance(call *world.Call, doc object) *armError {
	properties := doc.child("properties")
	if properties == nil {
		return invalidParameter("properties", "This is the stub of a Flexible member. Load the VM itself.")
	}
	// An older API version has no time, which leaves it to the world.
	created, _ := time.Parse(time.RFC3339, properties.text("timeCreated"))
	return call.SeedInstance(cloud.VM{
		ID: doc.id("id"), UID: properties.text("vmId"), ComputerName: properties.text("osProfile.computerName"), Zone: firstZone(doc),
		Size: doc.text("sku.name"), Image: readImage(properties.child(imagePath)), Tags: doc.dictionary("tags"), Created: created,
		LatestModel: properties.flag("latestModelApplied"),
		Protected:   properties.flag("protectionPolicy.protectFromScaleIn") || properties.flag("protectionPolicy.protectFromScaleSetActions"),
	})
}

// loadVM first makes the NICs and attached disks that the VM needs.
func loadVM(call *world.Call, doc object, all []object) *armError {
	addVMDefaults(doc)
	write := vmWrite(doc.id("id"), doc)
	write.IfNoneMatch = true
	subnet := cloud.NewID(write.ID.Subscription(), write.ID.Group(), "Microsoft.Network/virtualNetworks/subnets", "loaded", "default")
	var needed []object
	for _, id := range doc.ids("properties." + nicsPath) {
		nic := object{"id": string(id), "location": write.Location}
		writeNetwork(nic, &cloud.Template{SubnetID: subnet})
		needed = append(needed, nic)
	}
	for _, attached := range write.Attach {
		disk := matching(all, "id", string(attached.ID))
		disk.fill(object{"id": string(attached.ID), "location": write.Location, "zones": doc.get("zones")})
		needed = append(needed, disk)
	}
	for _, part := range needed {
		if _, fault := call.GetPart(part.id("id")); fault == nil {
			continue
		}
		if fault := loadPart(call, part); fault != nil {
			return fault
		}
	}
	_, fault := call.PutVM(write)
	return fault
}

func loadPart(call *world.Call, doc object) *armError {
	for _, kind := range partKinds {
		if id := doc.id("id"); id.Is(kind.name) {
			_, fault := call.PutPart(kind.partWrite(id, doc))
			return fault
		}
	}
	return invalidParameter("id", "'%s' is not the ID of a NIC, public IP, disk or availability set.", doc.text("id"))
}
