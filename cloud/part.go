package cloud

import "time"

// Part is a NIC, a public IP, a disk or an availability set. Its ID tells which.
type Part struct {
	ID           ID
	Location     string
	Tags         Tags
	ETag         string
	Provisioning ProvisioningState
	// Created is known for disks only.
	Created time.Time
	// UsedBy lists the VM of a NIC or disk, the IP configuration of a public IP, or
	// the VMs of an availability set.
	UsedBy []ID

	// Addresses are a NIC's private addresses, primary first, or a public IP's one.
	Addresses []string
	// DNSName is a NIC's internal domain suffix or a public IP's full name.
	DNSName string

	// These are a NIC's, from all of its IP configurations, primary first.
	SubnetID       ID
	PublicIPs      []ID
	BackendPoolIDs []ID

	// FaultDomains is an availability set's.
	FaultDomains int
}

// NewPart is a request for a NIC, a public IP or an availability set.
type NewPart struct {
	ID       ID
	Location string
	Tags     Tags
	// Template gives a NIC its network fields, and a NIC or public IP its overrides.
	Template Template
	// PublicIP is the address that a NIC takes and is deleted with.
	PublicIP ID
	// Zone and DNSLabel are a public IP's, which is Standard and static.
	Zone     string
	DNSLabel string
	// FaultDomains is an availability set's.
	FaultDomains int
}
