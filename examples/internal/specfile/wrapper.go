package specfile

import (
	"strings"

	"go.yaml.in/yaml/v3"
)

// wrapperFault explains a document that holds a spec under another key. It is not unwrapped,
// as a NodePool keeps its bootstrap data elsewhere and the pool would be made without it.
func wrapperFault(root *yaml.Node) *Fault {
	if _, items := lookUp(root, "items"); items != nil && len(items.Content) > 0 {
		if key, _ := lookUp(items.Content[0], "spec"); key != nil {
			return manifestFault(key)
		}
	}
	if key, _ := lookUp(root, "template"); key != nil || root.Kind != yaml.MappingNode {
		return nil
	}
	version, _ := lookUp(root, "apiVersion")
	if key, _ := lookUp(root, "spec"); key != nil && version != nil {
		return manifestFault(key)
	}
	for i := 0; i+1 < len(root.Content); i += 2 {
		name, _ := lookUp(root.Content[i+1], "name")
		if template, _ := lookUp(root.Content[i+1], "template"); name != nil && template != nil && root.Content[i].Value != "<<" {
			return &Fault{Line: root.Content[i].Line, Cause: "the spec is wrapped in another key; move name, template and the rest to the top level"}
		}
	}
	return nil
}

func manifestFault(spec *yaml.Node) *Fault {
	return &Fault{Line: spec.Line, Cause: "this is a Kubernetes manifest, such as a NodePool; a spec file holds only what is under spec, " +
		"without the wrapper of apiVersion, kind and metadata, and has template.customData in place of bootstrapSecret"}
}

// lookUp returns nils unless n is a mapping with that key.
func lookUp(n *yaml.Node, name string) (key, value *yaml.Node) {
	for i := 0; n.Kind == yaml.MappingNode && i+1 < len(n.Content); i += 2 {
		if strings.EqualFold(n.Content[i].Value, name) {
			return n.Content[i], n.Content[i+1]
		}
	}
	return nil, nil
}
