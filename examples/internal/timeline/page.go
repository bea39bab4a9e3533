package timeline

import (
	"cmp"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
	"time"
)

//go:embed page.html
var pageText string

// The layout, in the units of the charts' view box.
const (
	plotLeft     = 150
	plotWidth    = 860
	curvesHeight = 130
	barsHeight   = 520
	maxRowHeight = 16
	// labelHeight is the least row height at which nodes are named.
	labelHeight    = 10
	maxLabelLength = 22
	requestsHeight = 60
	faultRowHeight = 18
	requestColumns = 120
)

type page struct {
	*Run
	Figures                        []figure
	Curves, Bars, Requests, Faults chart
	// Interval is the time that a column of requests covers.
	Interval time.Duration
	Nodes    []nodeRow
}

// chart is shapes on the common time axis. The template draws each kind.
type chart struct {
	Height float64
	Ticks  []label
	Labels []label
	Boxes  []box
	Lines  []line
}

type label struct {
	X, Y        float64
	Class, Text string
}

type box struct {
	X, Y, Width, Height float64
	Class, Tip          string
}

type line struct{ Class, Path string }

type nodeRow struct{ Name, Zone, Size, Image, Life string }

// WriteHTML writes the run as one page that needs no other file and no script.
func (r *Run) WriteHTML(w io.Writer) error {
	layout, err := template.New("page").Parse(pageText)
	if err != nil {
		return err
	}
	p := page{Run: r, Figures: r.figures(), Interval: roundInterval(r.Length, requestColumns)}
	nodes := r.nodesByTurn()
	p.Curves, p.Bars, p.Requests, p.Faults = r.curves(), r.bars(nodes), r.requestColumns(p.Interval), r.faultRows()
	for _, n := range nodes {
		var life []string
		for _, s := range n.life(r.Length) {
			life = append(life, Clock(s.at)+" "+s.phase.describe())
		}
		p.Nodes = append(p.Nodes, nodeRow{n.name, n.zone, n.size, n.image, strings.Join(life, ", ")})
	}
	return layout.Execute(w, p)
}

func (p phase) describe() string {
	switch p {
	case servingOld, servingNew:
		return "serving"
	case gone:
		return "gone"
	}
	return phaseNames[p]
}

// nodesByTurn puts old nodes in the order in which they stopped serving, then new
// ones as they were created, so that a rollout shows as two slopes.
func (r *Run) nodesByTurn() []*node {
	turn := func(n *node) int {
		switch {
		case !n.old:
			return n.steps[0].order
		case len(n.steps) > 1:
			return math.MinInt/2 + n.steps[1].order
		}
		return -1
	}
	return slices.SortedStableFunc(slices.Values(r.nodes), func(a, b *node) int { return cmp.Compare(turn(a), turn(b)) })
}

func round(v float64) float64 { return math.Round(v*100) / 100 }

func (r *Run) x(at time.Duration) float64 {
	return round(plotLeft + plotWidth*float64(min(at, r.Length))/float64(max(r.Length, time.Second)))
}

func (r *Run) newChart(height float64) chart {
	c := chart{Height: round(height)}
	for at, interval := time.Duration(0), roundInterval(r.Length, 12); at <= r.Length; at += interval {
		c.Ticks = append(c.Ticks, label{X: r.x(at), Text: Clock(at)})
	}
	return c
}

func (c *chart) labelLeft(y float64, text string) {
	c.Labels = append(c.Labels, label{plotLeft - 8, round(y), "left", text})
}

func (r *Run) curves() chart {
	c, s, all := r.newChart(curvesHeight), r.Summary(), r.censuses()
	low, high := s.FewestReady, s.PeakVMs
	if b := r.Budget; b != nil {
		low, high = min(low, b.Replicas-b.MaxUnavailable), max(high, b.Replicas+b.MaxSurge)
	}
	const margin = 12
	y := func(n int) float64 {
		return round(margin + (curvesHeight-2*margin)*float64(high-n)/float64(max(high-low, 1)))
	}
	c.labelLeft(y(high), fmt.Sprint(high))
	if low < high {
		c.labelLeft(y(low), fmt.Sprint(low))
	}
	if b := r.Budget; b != nil {
		most, least := b.Replicas+b.MaxSurge, b.Replicas-b.MaxUnavailable
		c.Boxes = []box{{plotLeft, y(most), plotWidth, round(y(least) - y(most)), "budget", ""}}
		c.Labels = append(c.Labels,
			label{plotLeft + plotWidth + 8, min(y(most), y(least)-margin), "", fmt.Sprint("at most ", most)},
			label{plotLeft + plotWidth + 8, y(least), "", fmt.Sprint("at least ", least)})
	}
	curve := func(count func(census) int) string {
		var path strings.Builder
		last := count(all[0])
		fmt.Fprintf(&path, "M%d %g", plotLeft, y(last))
		for _, now := range all {
			if count(now) != last {
				last = count(now)
				fmt.Fprintf(&path, "H%gV%g", r.x(now.at), y(last))
			}
		}
		fmt.Fprintf(&path, "H%d", plotLeft+plotWidth)
		return path.String()
	}
	c.Lines = []line{{"total", curve(census.total)}, {"ready", curve(census.ready)}}
	return c
}

func (r *Run) bars(nodes []*node) chart {
	rowHeight := min(maxRowHeight, barsHeight/float64(max(len(nodes), 1)))
	c := r.newChart(rowHeight * float64(len(nodes)))
	// Thin rows overlap, or the page would show through between them.
	thickness := rowHeight + 0.5
	if rowHeight >= 4 {
		thickness = rowHeight * 0.8
	}
	old := 0
	for row, n := range nodes {
		y := float64(row) * rowHeight
		if name := []rune(n.name); rowHeight >= labelHeight && len(name) > maxLabelLength {
			c.labelLeft(y+thickness/2, "…"+string(name[len(name)-maxLabelLength+1:]))
		} else if rowHeight >= labelHeight {
			c.labelLeft(y+thickness/2, n.name)
		}
		if n.old {
			old++
		}
		life := n.life(r.Length)
		for i, s := range life {
			end := r.Length
			if i+1 < len(life) {
				end = life[i+1].at
			}
			if s.phase != gone && end > s.at {
				tip := fmt.Sprintf("%s: %s from %s to %s", n.name, s.phase.describe(), Clock(s.at), Clock(end))
				c.Boxes = append(c.Boxes, box{r.x(s.at), round(y), round(r.x(end) - r.x(s.at)), round(thickness), phaseNames[s.phase], tip})
			}
		}
	}
	if rowHeight < labelHeight && old > 0 {
		c.labelLeft(rowHeight*float64(old)/2, fmt.Sprint(old, " old"))
	}
	if rowHeight < labelHeight && old < len(nodes) {
		c.labelLeft(rowHeight*float64(old+len(nodes))/2, fmt.Sprint(len(nodes)-old, " new"))
	}
	return c
}

func (r *Run) requestColumns(interval time.Duration) chart {
	classes := [...]string{"read", "write", "failed"}
	columns := make([][len(classes)]int, max(1, (r.Length+interval-1)/interval))
	tallest := 1
	for _, req := range r.requests {
		column := &columns[min(int(req.at/interval), len(columns)-1)]
		switch {
		case req.failed:
			column[2]++
		case req.write:
			column[1]++
		default:
			column[0]++
		}
		tallest = max(tallest, column[0]+column[1]+column[2])
	}
	c := r.newChart(requestsHeight)
	c.labelLeft(5, fmt.Sprint(tallest))
	c.labelLeft(requestsHeight-5, "0")
	for i, column := range columns {
		at, y := time.Duration(i)*interval, float64(requestsHeight)
		for class, count := range column {
			if count > 0 {
				height := requestsHeight * float64(count) / float64(tallest)
				y -= height
				c.Boxes = append(c.Boxes, box{r.x(at), round(y), round(max(1, r.x(at+interval)-r.x(at)-1)), round(height),
					classes[class], fmt.Sprintf("%s: %d %s", Clock(at), count, classes[class])})
			}
		}
	}
	return c
}

func (r *Run) faultRows() chart {
	counts := r.Summary().Faults
	names := slices.Sorted(maps.Keys(counts))
	c := r.newChart(float64(faultRowHeight * len(names)))
	for row, name := range names {
		c.labelLeft((float64(row)+0.5)*faultRowHeight, fmt.Sprintf("%s × %d", name, counts[name]))
	}
	for _, f := range r.faults {
		y := float64(slices.Index(names, f.name)*faultRowHeight + 3)
		c.Boxes = append(c.Boxes, box{r.x(f.at), y, 2, faultRowHeight - 6, "failed", Clock(f.at) + ": " + f.name})
	}
	return c
}

// Frame is the chart's height with its time axis.
func (c chart) Frame() float64 { return round(c.Height + 20) }
