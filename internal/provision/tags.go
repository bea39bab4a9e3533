package provision

import (
	"context"

	"github.com/azpool/azpool/cloud"
)

// blankReads is how many replies in a row must show a part without tags before it is taken to have none.
const blankReads = 6

// ReadForTagging reads a part whose tags are about to be replaced. A reply that left them out
// would have other writers' tags written over.
func ReadForTagging(ctx context.Context, backend cloud.Parts, id cloud.ID) (part cloud.Part, err error) {
	for range blankReads {
		if part, err = backend.GetPart(ctx, id); err != nil || len(part.Tags) > 0 {
			break
		}
	}
	return part, err
}
