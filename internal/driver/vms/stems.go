package vms

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/inventory"
	"github.com/azpool/azpool/internal/names"
	"github.com/azpool/azpool/internal/policy"
	"github.com/azpool/azpool/internal/provision"
	"github.com/azpool/azpool/internal/template"
)

// A VM's name is a stem and a number. It is also the host name, since Kubernetes' cloud provider looks a VM up by
// the name of its Node. So the stem depends on the template, and a pool may have several. They share one count.

const (
	// A stem ends in up to stemHash digits of a hash and a hyphen, and leaves room for a number of fewestDigits.
	stemHash, fewestDigits = 6, 5
	// maxStems bounds those that are remembered of earlier templates, since each costs reads.
	maxStems = 4
	// keyFirstNIC is the run of lists that lacked it.
	keyFirstNIC = "first NIC"
)

// stem is the numbering of some VMs' names, and of their IDs.
type stem struct {
	names, ids inventory.Numbering
	// unique says that it has the whole hash, so that nobody else's names begin with it.
	unique bool
}

func (p *pool) newStem(prefix string, unique bool) stem {
	return stem{inventory.Numbering(prefix), inventory.Numbering(cloud.NewID(p.Azure.Subscription(), p.Config.ResourceGroup, cloud.TypeVM, prefix)), unique}
}

func (p *pool) stemOf(t *cloud.Template) stem {
	if t.ComputerNamePrefix == "" && t.OS != cloud.Windows {
		return p.stems[0]
	}
	prefix, ref := strings.ToLower(cmp.Or(t.ComputerNamePrefix, "w")), p.Config.Ref
	hash := names.Hash(min(stemHash, template.MaxHostName(t.OS)-len(prefix)-1-fewestDigits), ref.Owner, ref.Pool)
	return p.newStem(prefix+hash+"-", len(hash) == stemHash)
}

// newNames is the stem of the VMs that are made now.
func (p *pool) newNames() stem { return p.stemOf(&p.Blueprint.Template) }

// findStems collects the usual one, those of the templates that are known, and those that VMs have shown.
func (p *pool) findStems() {
	p.stems = []stem{p.newStem(p.VMPrefix(), true)}
	p.addStem(p.stemOf(&p.Config.Wanted.Template))
	if previous := p.Config.Previous; previous != nil {
		p.addStem(p.stemOf(&previous.Template))
	}
	if good := p.State.LastGood; good != nil {
		p.addStem(p.stemOf(&good.Template))
	}
	for _, prefix := range p.mem.stems {
		p.addStem(p.newStem(prefix, false))
	}
	for _, s := range p.stems[1:] {
		p.rememberStem(string(s.names))
	}
}

func (p *pool) addStem(s stem) {
	if !slices.ContainsFunc(p.stems, func(other stem) bool { return other.names == s.names }) {
		p.stems = append(p.stems, s)
	}
}

func (p *pool) rememberStem(prefix string) {
	if known := p.mem.stems; !slices.Contains(known, prefix) {
		p.mem.stems = slices.Concat(known[max(0, len(known)+1-maxStems):], []string{prefix})
	}
}

// learnStems takes in those of the VMs that the pool made from templates which nobody has any more.
func (p *pool) learnStems() {
	for _, m := range p.Inv.All() {
		if m.Tags[provision.TagCreated] != "" && p.Config.Ref.Owns(m.Tags) {
			p.learnStemOf(m.Name)
		}
	}
}

func (p *pool) learnStemOf(vm string) {
	if _, known := p.numberOf(vm); known || len(p.stems) > maxStems {
		return
	}
	s := p.newStem(strings.ToLower(vm[:strings.LastIndexByte(vm, '-')+1]), false)
	if _, numbered := s.names.NumberOf(vm); numbered && s.names != "" {
		p.addStem(s)
		p.rememberStem(string(s.names))
	}
}

// ruleOutOtherStems returns nil once no VM can be hiding under the prefix of a template that nobody has any more.
// Only a list can name such a VM, so the first machine's NIC is made first: a list that shows it has all older ones.
func (p *pool) ruleOutOtherStems(ctx context.Context, first *provision.Request, number int) error {
	mem := p.mem
	if listed, _ := p.highest(); mem.stemsListed || p.Blueprint.Template.ComputerNamePrefix == "" || listed >= 0 && mem.counted > 0 {
		return nil
	}
	if _, err := p.startParts(ctx, first, number, "a list must show its NIC first"); err != nil {
		return err
	}
	list, _, err := p.ListParts(ctx, p.Group, cloud.TypeNIC, p.Now)
	if err != nil {
		return err
	}
	nic := first.IDs(p.Azure.Subscription()).NIC
	if !list.Keys[nic.Key()] {
		return provision.Pending(nic, "no list shows it yet, so lists may lack machines of an earlier computerNamePrefix", p.Inv.Absences.Note(keyFirstNIC, p.Now).Recheck().Sub(p.Now))
	}
	delete(p.Inv.Absences, keyFirstNIC)
	mem.stemsListed = true
	return p.followUsers(list.ByPool[p.Config.Ref]...)
}

// noteListedStems ends the doubt about other stems, for a pool that is leaving, once a list shows any of its machines.
func (p *pool) noteListedStems() {
	if p.State.Blank.IsZero() || !p.Config.Leaving() {
		return
	}
	listed, _ := p.highest()
	if p.mem.leavingListed = p.mem.leavingListed || listed >= 0; p.mem.leavingListed || p.mem.stemsListed {
		p.State.Blank = time.Time{}
	}
}

// awaitsOtherStems holds a pool that is leaving, and so makes no NIC, until no list can be older than its Status.
func (p *pool) awaitsOtherStems() bool {
	wholeAt := p.State.Blank.Add(inventory.WorstLag)
	if p.State.Blank.IsZero() || !p.VMs.ListedAt.Before(wholeAt) {
		return false
	}
	p.Wait(policy.ReasonCleaningUp, "Status does not tell of an earlier computerNamePrefix; watching the lists for its machines until %s", policy.FormatTime(wholeAt))
	p.Resting = true
	return true
}

// numberOf returns the number in a VM's name, if that has one of the pool's stems.
func (p *pool) numberOf(vm string) (number int, ours bool) {
	for _, s := range p.stems {
		if number, ours = s.names.NumberOf(vm); ours {
			break
		}
	}
	return number, ours
}

// highest returns the highest number among the listed machines and among all, or -1.
func (p *pool) highest() (listed, known int) {
	listed, known = -1, -1
	for _, s := range p.stems {
		l, k := p.Inv.Highest(s.ids)
		listed, known = max(listed, l), max(known, k)
	}
	return listed, known
}

// untaggedDisks are those in a list that are named after a VM with one of the pool's stems.
func (p *pool) untaggedDisks(byStem map[string][]cloud.Part) (disks []cloud.Part) {
	for _, s := range p.stems {
		disks = append(disks, byStem[string(s.names)]...)
	}
	return disks
}

// vmOfPart returns the name, in lower case, of the VM that a part's name derives from, or "".
func (p *pool) vmOfPart(part string) string {
	for _, s := range p.stems {
		if len(part) > len(s.names) {
			digits, _, _ := strings.Cut(part[len(s.names):], "-")
			if number, ours := s.names.NumberOf(part[:len(s.names)] + digits); ours {
				return string(s.names.ID(number))
			}
		}
	}
	return ""
}
