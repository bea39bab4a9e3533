package pool

import (
	"context"
	"slices"
	"strconv"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/inventory"
)

// A list may lack any machine that is newer than its lag. But machines are numbered, so those
// that it lacks can be looked for by name: far and wide among the Nodes, which costs nothing, and
// near the highest known number by direct reads.
const (
	nodeSearchWidth = 256
	lookBack        = 24
	lookAhead       = 8
	blindLookAhead  = 64
)

// numbering is the ID of a pool's machines without the number that ends it.
type numbering string

func instancesOf(set cloud.ID) numbering { return numbering(set + "/virtualMachines/") }

func (n numbering) id(index int) cloud.ID { return cloud.ID(string(n) + strconv.Itoa(index)) }

// highest returns the highest number among the machines that pass the test, or -1.
func (p *pass) highest(n numbering, test func(*inventory.Machine) bool) int {
	highest := -1
	for _, m := range p.mem.roster.All() {
		if index, ours := indexOf(string(m.ID), string(n)); ours && test(m) {
			highest = max(highest, index)
		}
	}
	return highest
}

func anyMachine(*inventory.Machine) bool { return true }
func isListed(m *inventory.Machine) bool { return !m.Unlisted }

// unknown returns the IDs with numbers in [from, to) that are neither the roster's nor known
// to be someone else's.
func (p *pass) unknown(n numbering, from, to int) (ids []cloud.ID) {
	known := map[int]bool{}
	for _, m := range p.mem.roster.All() {
		if index, ours := indexOf(string(m.ID), string(n)); ours {
			known[index] = true
		}
	}
	for index := max(0, from); index < to; index++ {
		if id := n.id(index); !known[index] && (len(p.mem.foreign) == 0 || p.mem.foreign[id.Key()] == "") {
			ids = append(ids, id)
		}
	}
	return ids
}

// guesses are VMs that may exist, to ask the Nodes about. The last one cannot exist.
func (p *pass) guesses(r reader) (vms []cloud.VM) {
	lacking := slices.ContainsFunc(p.mem.sets, func(set *scaleSet) bool {
		return !set.disagrees.IsZero() || set.unlisted > 0 && set.listedAt.After(set.scaledAt)
	})
	// AKS replaces machines by itself, so a list can have the right count and the wrong ones.
	lacking = lacking || p.goal == toDelete && p.mem.agentPool != nil && !p.mem.agentPoolLeft
	if p.mem.nodesEcho || p.mem.nodesSearched && !lacking && (!p.leaving() || !p.mem.rereading) {
		return nil
	}
	numberings := r.numberings()
	for _, n := range numberings {
		for _, id := range p.unknown(n, p.highest(n, isListed)-lookBack, p.highest(n, anyMachine)+nodeSearchWidth) {
			vms = append(vms, cloud.VM{ID: id})
		}
	}
	if len(numberings) > 0 {
		vms = append(vms, cloud.VM{ID: numberings[0].id(maxIndex)})
	}
	return vms
}

// withoutEchoes drops the answers to guesses if the Nodes claim one for any VM at all, as [NoDrain] does.
func (p *pass) withoutEchoes(nodes []cloud.Node, guesses []cloud.VM) []cloud.Node {
	if len(guesses) == 0 || !slices.ContainsFunc(nodes, func(node cloud.Node) bool { return node.VM == guesses[len(guesses)-1].ID }) {
		return nodes
	}
	p.mem.nodesEcho = true
	guessed := make(map[cloud.ID]bool, len(guesses))
	for _, vm := range guesses {
		guessed[vm.ID] = true
	}
	return slices.DeleteFunc(slices.Clone(nodes), func(node cloud.Node) bool { return guessed[node.VM] })
}

// search reads each of these VMs directly, over as many passes as it takes, and reports whether it
// is through and has found none. It adds a round that found none to the run under key.
func (p *pass) search(ctx context.Context, key string, ids []cloud.ID) bool {
	if p.held(reading) {
		return false
	}
	mem, known := p.mem, p.mem.roster.Arrivals()
	ids = slices.DeleteFunc(ids, func(id cloud.ID) bool { return mem.searched[id] })
	batch := ids[:min(len(ids), maxBatch)]
	errs := p.probeEach(ctx, batch)
	if mem.searched == nil {
		mem.searched = map[cloud.ID]bool{}
	}
	for i, id := range batch {
		mem.searched[id] = errs[i] == nil
	}

	switch err := firstError(errs); {
	case err != nil:
		p.failed(ctx, reading, err)
	case mem.roster.Arrivals() > known || len(batch) < len(ids):
		p.wait(ReasonInconsistentReads, "looking for machines that the list lacks")
		p.soon(0)
	default:
		mem.searched = nil
		mem.absences.Note(key, p.now)
		return true
	}
	if mem.roster.Arrivals() > known {
		delete(mem.absences, key)
	}
	return false
}

// searchPatiently repeats a search until it has long found nothing, and reports whether it has.
func (p *pass) searchPatiently(ctx context.Context, key string, ids func() []cloud.ID) bool {
	if run, begun := p.mem.absences[key]; begun && !run.Lasting() && !p.dueAt(run.Recheck()) || !p.search(ctx, key, ids()) {
		return false
	}
	run := p.mem.absences[key]
	if run.Lasting() {
		delete(p.mem.absences, key)
	} else {
		p.dueAt(run.Recheck())
	}
	return run.Lasting()
}

// keyPool is the run of readings that found nothing at all of a pool.
const keyPool = "pool"

// staysAbsent is for a Delete or Release that finds nothing left. It has everything read again
// until that has long been so, or just once if something else vouches for it.
func (p *pass) staysAbsent(vouched bool) bool {
	run, begun := p.mem.absences[keyPool]
	if p.mem.rereading {
		run, begun = p.mem.absences.Note(keyPool, p.now), true
	}
	if run.Lasting() || vouched && p.mem.rereading {
		return true
	}
	p.wait(ReasonCleaningUp, "nothing is left; reading again, since Azure can deny what exists for some minutes")
	if p.mem.stale = !begun || vouched || p.dueAt(run.Recheck()); p.mem.stale {
		p.soon(0)
	}
	return false
}
