package armsim

import (
	"bytes"
	"maps"
	"net/http"
	"slices"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/world"
)

// partKind is what differs between NICs, public IPs, disks and availability sets.
type partKind struct {
	name cloud.ResourceType
	// shape is that of a PUT.
	shape                                 *shape
	readPolicy, writePolicy, deletePolicy world.Policy
	// check refuses a PUT that Azure would.
	check func(doc object) *armError
	// read adds Azure's defaults to the document and fills the write from it.
	read func(doc object, write *world.PartWrite)
	// write lays the world's fields over the document.
	write func(doc object, part *world.Part)
}

var partKinds = []*partKind{
	{cloud.TypeNIC, nicShape, world.PolicyNetworkRead, world.PolicyNetworkWrite, world.PolicyNetworkWrite, checkNIC, readNIC, writeNIC},
	{
		cloud.TypePublicIP, publicIPShape, world.PolicyNetworkRead, world.PolicyNetworkWrite, world.PolicyNetworkWrite,
		checkPublicIP, readPublicIP, writePublicIP,
	},
	{cloud.TypeDisk, diskShape, "", "", "", checkDisk, readDisk, writeDiskResource},
	// Availability sets draw on the buckets of VMs: vm-availability-set.
	{
		cloud.TypeAvailabilitySet, availabilitySetShape, world.PolicyGetVM, world.PolicyPutVM, world.PolicyDeleteVM,
		checkAvailabilitySet, readAvailabilitySet, writeAvailabilitySet,
	},
}

type partText struct {
	from world.Part
	text []byte
}

func (t *partText) fits(part *world.Part) bool {
	from := &t.from
	return from.UID == part.UID && from.ETag == part.ETag && from.Provisioning == part.Provisioning && from.Template == part.Template &&
		maps.Equal(from.Tags, part.Tags) && slices.Equal(from.UsedBy, part.UsedBy) && slices.Equal(from.Addresses, part.Addresses) &&
		slices.Equal(from.PublicIPs, part.PublicIPs) && slices.Equal(from.BackendPoolIDs, part.BackendPoolIDs) &&
		from.SizeGB == part.SizeGB && bytes.Equal(from.Doc, part.Doc)
}

func (k *partKind) doc(part *world.Part) object {
	doc := storedDoc(part.Doc)
	identify(doc, part.ID, k.name, part.Location, part.Tags)
	k.write(doc, part)
	return doc
}

func (k *partKind) append(x *exchange, text []byte, part *world.Part) []byte {
	known := x.parts[string(part.ID)]
	if known == nil || !known.fits(part) {
		shown := part
		if k.name == cloud.TypePublicIP && len(part.UsedBy) > 0 {
			shown = x.withHolderName(*part)
		}
		known = &partText{*part, encode(k.doc(shown))}
		from := &known.from
		from.Tags, from.UsedBy, from.Addresses = maps.Clone(from.Tags), slices.Clone(from.UsedBy), slices.Clone(from.Addresses)
		from.PublicIPs, from.BackendPoolIDs = slices.Clone(from.PublicIPs), slices.Clone(from.BackendPoolIDs)
		x.parts.keep(string(part.ID), known)
	}
	return append(text, known.text...)
}

func (k *partKind) get(x *exchange) *armError {
	part, fault := x.call.GetPart(x.id)
	if fault != nil {
		return fault
	}
	// Network sends the header with a GET only, and Compute's parts have none.
	if x.provider == providerNetwork && x.request.Method == http.MethodGet {
		x.header.Set("ETag", part.ETag)
	}
	return x.send(k.append(x, nil, &part))
}

func (k *partKind) list(x *exchange) *armError {
	page, fault := x.call.ListParts(x.group, k.name, x.pageKey())
	if fault != nil {
		return fault
	}
	return sendPage(x, page, func(text []byte, part *world.Part) []byte { return k.append(x, text, part) })
}

func (k *partKind) put(x *exchange) *armError {
	body, fault := x.readResource(k.shape)
	if fault != nil {
		return fault
	}
	if fault := checkName(x.id, partName); fault != nil {
		return fault
	}
	return k.store(x, body.clone())
}

func (k *partKind) store(x *exchange, doc object) *armError {
	if fault := k.check(doc); fault != nil {
		return fault
	}
	write := k.partWrite(x.id, doc)
	if x.provider == providerNetwork {
		write.Conditions = x.conditions()
	}
	accepted, fault := x.call.PutPart(write)
	if fault != nil {
		return fault
	}
	return k.sendWritten(x, accepted)
}

func (k *partKind) partWrite(id cloud.ID, doc object) world.PartWrite {
	write := world.PartWrite{NewPart: cloud.NewPart{ID: id, Location: doc.text("location"), Tags: doc.dictionary("tags"), Zone: firstZone(doc)}}
	k.read(doc, &write)
	write.Doc = encode(doc)
	return write
}

func (k *partKind) sendWritten(x *exchange, accepted world.Accepted) *armError {
	if fault := x.sendWritten(accepted, k.get); fault != nil {
		return fault
	}
	switch {
	case k.name == cloud.TypeDisk && accepted.Operation.ID != "":
		return x.sendAccepted(accepted, nil) // disk-crud:2
	case x.provider == providerCompute:
		x.status = http.StatusOK // availability-set-crud:1
	}
	return nil
}

// patch takes only tags in Network, and a merge patch in Compute.
func (k *partKind) patch(x *exchange) *armError {
	expected := k.shape
	if x.provider == providerNetwork {
		expected = tagsShape
	}
	body, fault := x.readResource(expected)
	if fault != nil {
		return fault
	}
	part, fault := x.call.GetPart(x.id)
	if fault != nil {
		return fault
	}
	tags := part.Tags
	if body.has("tags") {
		tags = body.dictionary("tags")
	}
	if body.remove("tags"); len(body) > 0 {
		doc := k.doc(&part)
		doc.merge(body)
		doc["tags"] = textObject(tags)
		return k.store(x, doc)
	}
	write := world.TagWrite{ID: x.id, Tags: tags}
	if x.provider == providerNetwork {
		write.Conditions = x.conditions()
	}
	accepted, fault := x.call.Tag(write)
	if fault != nil {
		return fault
	}
	return k.sendWritten(x, accepted)
}

func (x *exchange) deletePart() *armError { return x.sendAccepted(x.call.DeletePart(x.id)) }

func firstID(ids []cloud.ID) cloud.ID {
	if len(ids) == 0 {
		return ""
	}
	return ids[0]
}
