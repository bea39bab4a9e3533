package armsim

// The request bodies. Closed objects list every member of the Azure SDK's models
// and of the recordings. Open ones list the members that the simulator reads.

var resourceFields = fields{
	"id name type location etag": aText, "tags": aDictionary, "zones": many(aText), "extendedLocation systemData": anObject,
}

var (
	skuShape     = closed(fields{"name tier": aText, "capacity": aCount})
	cachingShape = oneOf("None", "ReadOnly", "ReadWrite")
	deleteShape  = oneOf("Delete", "Detach")
	storageShape = oneOf("Standard_LRS", "StandardSSD_LRS", "StandardSSD_ZRS", "Premium_LRS", "Premium_ZRS", "PremiumV2_LRS", "UltraSSD_LRS")
	osShape      = oneOf("Linux", "Windows")
	evictShape   = oneOf("Delete", "Deallocate")
	versionShape = oneOf("IPv4", "IPv6")
	methodShape  = oneOf("Static", "Dynamic")
)

// computeFields are what scale sets and VMs have beside their properties.
var computeFields = fields{
	"plan":      closed(fields{"name publisher product promotionCode": aText}),
	"placement": anObject,
	"identity": closed(fields{
		"type":                   oneOf("None", "SystemAssigned", "UserAssigned", "SystemAssigned, UserAssigned", "SystemAssigned,UserAssigned"),
		"principalId tenantId":   aText,
		"userAssignedIdentities": dictionaryOf(anObject),
	}),
}

var diskFields = fields{
	"name": aText, "caching": cachingShape, "deleteOption": deleteShape, "diskSizeGB": aCount,
	"createOption": oneOf("FromImage", "Empty", "Attach", "Copy", "Restore"),
	"managedDisk": open(fields{
		"id": aText, "storageAccountType": storageShape, "diskEncryptionSet": aReference,
		"securityProfile": open(fields{
			"securityEncryptionType": oneOf("VMGuestStateOnly", "DiskWithVMGuestState", "NonPersistedTPM"),
			"diskEncryptionSet":      aReference,
		}),
	}),
}

var nicFields = fields{
	"primary enableAcceleratedNetworking enableIPForwarding disableTcpStateTracking enableFpga": aFlag,
	"networkSecurityGroup": aReference, "dnsSettings": open(fields{"dnsServers": many(aText)}),
}

var ipConfigurationFields = fields{
	"primary": aFlag, "subnet": aReference, "privateIPAddressVersion": versionShape,
	"applicationSecurityGroups loadBalancerBackendAddressPools applicationGatewayBackendAddressPools": many(aReference),
}

// profileFields are shared by a scale set's VM profile and a VM's properties.
var profileFields = fields{
	"userData licenseType timeCreated": aText,
	"priority":                         oneOf("Regular", "Low", "Spot"),
	"evictionPolicy":                   evictShape,
	"billingProfile":                   open(fields{"maxPrice": aDecimal}),
	"hardwareProfile":                  open(fields{"vmSize": aText}),
	"diagnosticsProfile":               open(fields{"bootDiagnostics": open(fields{"enabled": aFlag, "storageUri": aText})}),

	"applicationProfile capacityReservation scheduledEventsProfile": anObject,

	"securityProfile": open(fields{
		"securityType": oneOf("TrustedLaunch", "ConfidentialVM", "Standard"), "encryptionAtHost": aFlag,
		"uefiSettings": open(fields{"secureBootEnabled vTpmEnabled": aFlag}),
	}),
	"osProfile": open(fields{
		"computerName computerNamePrefix adminUsername adminPassword customData": aText,

		"secrets": aList, "windowsConfiguration": anObject,
		"linuxConfiguration": open(fields{
			"disablePasswordAuthentication": aFlag,
			"ssh":                           open(fields{"publicKeys": many(open(fields{"path keyData": aText}))}),
		}),
	}),
	"storageProfile": open(fields{
		"imageReference": closed(fields{"id publisher offer sku version exactVersion sharedGalleryImageId communityGalleryImageId": aText}),
		"dataDisks":      many(open(diskFields, fields{"lun": aCount, "toBeDetached": aFlag})),
		"osDisk": open(diskFields, fields{
			"osType":           osShape,
			"diffDiskSettings": open(fields{"option": oneOf("Local"), "placement": oneOf("CacheDisk", "ResourceDisk", "NvmeDisk")}),
		}),
	}),
	"networkProfile": open(fields{
		"networkApiVersion": aText,
		"networkInterfaces": named(fields{"primary": aFlag, "deleteOption": deleteShape}),
		"networkInterfaceConfigurations": many(open(fields{"name": aText, "properties": open(nicFields, fields{
			"ipConfigurations": many(open(fields{
				"name":       aText,
				"properties": open(ipConfigurationFields, fields{"publicIPAddressConfiguration": open(fields{"name": aText})}),
			})),
		})})),
	}),
}

var capabilitiesShape = open(fields{"ultraSSDEnabled hibernationEnabled": aFlag})

var scaleSetShape = closed(resourceFields, computeFields, fields{
	"sku": skuShape,
	"properties": closed(fields{
		"provisioningState uniqueId timeCreated zonalPlatformFaultDomainAlignMode highSpeedInterconnectPlacement":          aText,
		"overprovision singlePlacementGroup zoneBalance constrainedMaximumCapacity doNotRunExtensionsOnOverprovisionedVMs": aFlag,
		"priorityMixPolicy resiliencyPolicy scaleInPolicy scheduledEventsPolicy spotRestorePolicy skuProfile":              anObject,

		"hostGroup proximityPlacementGroup": aReference,
		"platformFaultDomainCount":          aCount,
		"orchestrationMode":                 oneOf("Uniform", "Flexible"),
		"additionalCapabilities":            capabilitiesShape,
		"automaticRepairsPolicy":            open(fields{"enabled": aFlag}),
		"upgradePolicy": open(fields{
			"mode":                     oneOf("Manual", "Automatic", "Rolling"),
			"automaticOSUpgradePolicy": open(fields{"enableAutomaticOSUpgrade": aFlag}),
		}),
		"virtualMachineProfile": closed(profileFields, fields{
			"securityPostureReference serviceArtifactReference": anObject,
			"extensionProfile": open(fields{
				"extensions": named(fields{"publisher type typeHandlerVersion": aText, "settings protectedSettings": anything}),
			}),
		}),
	}),
})

var vmShape = closed(resourceFields, computeFields, fields{
	"managedBy": aText, "resources": aList,
	"properties": closed(profileFields, fields{
		"provisioningState vmId extensionsTimeBudget":                                   aText,
		"availabilitySet virtualMachineScaleSet host hostGroup proximityPlacementGroup": aReference,

		"instanceView scheduledEventsPolicy": anObject,
		"platformFaultDomain":                aCount,
		"additionalCapabilities":             capabilitiesShape,
	}),
})

var instanceIDsShape = closed(fields{"instanceIds": many(aText)})

var tagsShape = closed(fields{"tags": aDictionary})

var availabilitySetShape = closed(resourceFields, fields{
	"sku": skuShape,
	"properties": closed(fields{
		"platformFaultDomainCount platformUpdateDomainCount":        aCount,
		"scheduledEventsPolicy virtualMachineScaleSetMigrationInfo": anObject,

		"proximityPlacementGroup": aReference, "virtualMachines": many(aReference), "statuses": aList,
	}),
})

var diskShape = closed(resourceFields, fields{
	"managedBy": aText, "managedByExtended": aList, "sku": closed(fields{"name": storageShape, "tier": aText}),
	"properties": closed(fields{
		"provisioningState timeCreated uniqueId diskState tier hyperVGeneration networkAccessPolicy publicNetworkAccess": aText,
		"burstingEnabledTime dataAccessAuthMode diskAccessId LastOwnershipUpdateTime":                                    aText,
		"diskIOPSReadOnly diskIOPSReadWrite diskMBpsReadOnly diskMBpsReadWrite diskSizeBytes completionPercent":          aDecimal,
		"encryption encryptionSettingsCollection propertyUpdatesInProgress purchasePlan securityProfile":                 anObject,

		"burstingEnabled optimizedForFrequentAttach supportsHibernation": aFlag,
		"supportedCapabilities availabilityPolicy":                       anObject,

		"diskSizeGB maxShares": aCount, "osType": osShape, "shareInfo": aList, "creationData": open(fields{"createOption": aText}),
	}),
})

var nicShape = closed(resourceFields, fields{
	"kind managedBy": aText,
	"properties": closed(nicFields, fields{
		"provisioningState resourceGuid macAddress migrationPhase nicType workloadType auxiliaryMode auxiliarySku": aText,

		"vnetEncryptionSupported allowPort25Out defaultOutboundConnectivityEnabled": aFlag,
		"virtualMachine dscpConfiguration privateEndpoint privateLinkService":       aReference,

		"hostedWorkloads tapConfigurations": aList,
		"ipConfigurations": many(open(fields{"name": aText, "properties": open(ipConfigurationFields, fields{
			"privateIPAddress": aText, "privateIPAllocationMethod": methodShape, "loadBalancerInboundNatRules": many(aReference),
			"publicIPAddress": open(fields{"id": aText, "properties": open(fields{"deleteOption": deleteShape})}),
		})})),
	}),
})

var publicIPShape = closed(resourceFields, fields{
	"sku": closed(fields{"name": oneOf("Basic", "Standard", "StandardV2"), "tier": oneOf("Regional", "Global")}),
	"properties": closed(fields{
		"provisioningState resourceGuid ipAddress migrationPhase":                                aText,
		"ipConfiguration linkedPublicIPAddress natGateway publicIPPrefix servicePublicIPAddress": aReference,

		"publicIPAddressVersion": versionShape, "publicIPAllocationMethod": methodShape, "deleteOption": deleteShape,
		"idleTimeoutInMinutes": aCount, "ipTags": aList, "ddosSettings": anObject,
		"dnsSettings": open(fields{"domainNameLabel fqdn": aText}),
	}),
})

var agentPoolShape = closed(fields{
	"id name type": aText,
	"properties": closed(fields{
		"vmSize orchestratorVersion currentOrchestratorVersion nodeImageVersion provisioningState eTag osSKU kubeletDiskType": aText,
		"vnetSubnetID podSubnetID nodePublicIPPrefixID proximityPlacementGroupID hostGroupID capacityReservationGroupID":      aText,
		"gpuInstanceProfile messageOfTheDay podIPAllocationMode workloadRuntime upgradeStrategy":                              aText,
		"enableAutoScaling enableEncryptionAtHost enableFIPS enableNodePublicIP enableUltraSSD enableCustomCATrust":           aFlag,
		"creationData gatewayProfile gpuProfile kubeletConfig linuxOSConfig localDNSProfile status windowsProfile":            anObject,

		"virtualMachinesProfile artifactStreamingProfile upgradeSettingsBlueGreen": anObject,

		"count minCount maxCount maxPods osDiskSizeGB":          aCount,
		"availabilityZones nodeTaints nodeInitializationTaints": many(aText),

		"nodeLabels tags":           aDictionary,
		"spotMaxPrice":              aDecimal,
		"virtualMachineNodesStatus": aList,
		"osType":                    osShape,
		"osDiskType":                oneOf("Managed", "Ephemeral"),
		"mode":                      oneOf("System", "User", "Gateway"),
		"type":                      oneOf("VirtualMachineScaleSets", "AvailabilitySet", "VirtualMachines"),
		"scaleSetPriority":          oneOf("Regular", "Spot"),

		"scaleSetEvictionPolicy scaleDownMode": evictShape,

		"powerState":      open(fields{"code": oneOf("Running", "Stopped")}),
		"securityProfile": open(fields{"enableVTPM enableSecureBoot": aFlag}),
		"networkProfile":  open(fields{"applicationSecurityGroups": many(aText)}),
		"upgradeSettings": open(fields{"maxSurge maxUnavailable": aText, "drainTimeoutInMinutes nodeSoakDurationInMinutes": aCount}),
	}),
})

var machineNamesShape = closed(fields{"machineNames": many(aText)})
