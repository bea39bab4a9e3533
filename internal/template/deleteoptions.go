package template

import (
	"maps"
	"slices"
	"strings"
)

// checkDeleteOptions refuses a patch under which a disk, NIC or public IP would outlive
// its VM. azpool would take it for a leftover and delete it.
func checkDeleteOptions(f *Faults, field, path string, value any) {
	const rule = "must have Delete at %.200s: azpool deletes every part that it makes with a machine"
	switch value := value.(type) {
	case []any:
		for i, element := range value {
			checkDeleteOptions(f, field, index(path, i), element)
		}
	case map[string]any:
		var createOption string
		hasOption := false
		for key, child := range value {
			if strings.EqualFold(key, "createOption") {
				createOption, _ = child.(string)
			}
			hasOption = hasOption || strings.EqualFold(key, "deleteOption")
		}
		if strings.EqualFold(createOption, "Attach") { // Someone else made it.
			return
		}
		// A single VM's disks default to Detach, and a scale set's go with their instance.
		onVM := strings.HasPrefix(strings.ToLower(path), "properties.storageprofile.datadisks[")
		f.AddIf(onVM && !hasOption && strings.EqualFold(createOption, "Empty"), field, rule, path+".deleteOption")

		for _, key := range slices.Sorted(maps.Keys(value)) {
			at := strings.TrimPrefix(path+"."+key, ".")
			switch lower := strings.ToLower(key); {
			case lower == "extensionprofile": // Settings may have any key.
			case lower != "deleteoption":
				checkDeleteOptions(f, field, at, value[key])
			case !slices.ContainsFunc(guardedOnVM, func(guarded string) bool { return strings.EqualFold(guarded, at) }):
				option, _ := value[key].(string)
				f.AddIf(!strings.EqualFold(option, "Delete"), field, rule, at)
			}
		}
	}
}
