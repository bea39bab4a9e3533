package pool_test

import (
	"testing"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/cloud/fake"
)

// The sweep deletes a leftover NIC, and the list of addresses goes on showing that NIC as its IP's user.
func TestLeftoverIPThatALaggingListShowsInUseIsSwept(t *testing.T) {
	t.Parallel()
	onSingleVMs.switched(t, 3, fake.Switches{CascadeSkipped: true}, func(s scene) {
		const lag = 10 * time.Minute
		s.Spec.Template.PublicIP = true
		s.settle()
		s.For(lag)
		s.Sim.Inject(fake.StaleLists(requestsTo("/publicIPAddresses"), lag))
		s.scale(2)
		s.Converge()
		s.equal("public IPs", len(s.resources(cloud.TypePublicIP)), 2)
	})
}
