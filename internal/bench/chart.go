package main

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

const (
	margin                  = 60
	panelWidth, panelHeight = 230, 170
	columnStep, rowStep     = panelWidth + 55, panelHeight + 85
	firstRow                = 125
)

// series is one scheduler's line. Models are dashed, and each has its own dash as well as
// its own colour.
type series struct {
	scheduler
	colour, dash string
}

var drawn = []series{
	{ours, "#0b62d6", "none"}, {mcm, "#008060", "7 3"}, {capz, "#c95c00", "2 3"}, {batches, "#6e7781", "9 3 2 3"},
}

// canvas is an SVG in the making. All of its text is this program's own.
type canvas struct{ strings.Builder }

func (c *canvas) text(x, y float64, attributes, text string) {
	fmt.Fprintf(&c.Builder, `<text x="%.1f" y="%.1f" %s>%s</text>`+"\n", x, y, attributes, text)
}

func (c *canvas) line(colour, dash string, width float64, points ...[2]float64) {
	pairs := make([]string, len(points))
	for i, p := range points {
		pairs[i] = fmt.Sprintf("%.1f,%.1f", p[0], p[1])
	}
	fmt.Fprintf(&c.Builder, `<polyline points="%s" fill="none" stroke="%s" stroke-dasharray="%s" stroke-width="%g"/>`+"\n", strings.Join(pairs, " "), colour, dash, width)
}

// chart draws time and requests against pool size at equal surge, a column for each kind.
func (m matrix) chart() string {
	const title = "Rollouts at an equal surge of 10%, with default drains. Lower is better."
	m = m.where(func(sc scenario) bool { return !sc.defaults && !sc.heavy })
	var columns []matrix
	for i, r := range m {
		if i == 0 || r.kind != m[i-1].kind {
			columns = append(columns, m.where(func(sc scenario) bool { return sc.kind == r.kind }))
		}
	}

	var c canvas
	fmt.Fprintf(&c.Builder, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="12" fill="#24292f" role="img">
<title>%s</title>
<rect width="100%%" height="100%%" fill="#fff"/>
`, margin+len(columns)*columnStep-25, firstRow+2*rowStep-30, title)
	c.text(20, 30, `font-size="16" font-weight="bold"`, title)
	for i, s := range drawn {
		x, label := float64(20+170*i), s.name
		if i > 0 {
			label += " (model)"
		}
		c.line(s.colour, s.dash, 2, [2]float64{x, 55}, [2]float64{x + 34, 55})
		c.text(x+42, 59, "", label)
	}

	for i, measure := range []struct {
		title string
		step  float64
		of    func(row, scheduler) float64
	}{
		{"Time over the floor", 0.5, func(r row, s scheduler) float64 { return r.median(s.overFloor) }},
		{"Requests for each node", 10, func(r row, s scheduler) float64 { return r.median(s.requests) / float64(r.nodes) }},
	} {
		var top float64
		for _, r := range m {
			for _, s := range drawn {
				top = max(top, math.Ceil(measure.of(r, s.scheduler)/measure.step)*measure.step)
			}
		}
		y := float64(firstRow + i*rowStep)
		c.text(20, y-28, `font-size="14" font-weight="bold"`, measure.title)
		for j, rows := range columns {
			c.panel(float64(margin+j*columnStep), y, top, measure.step, rows, measure.of)
		}
	}
	c.WriteString("</svg>\n")
	return c.String()
}

func (c *canvas) panel(left, y, top, step float64, rows matrix, of func(row, scheduler) float64) {
	height := func(value float64) float64 { return y + panelHeight*(1-value/top) }
	across := func(i int) float64 { return left + panelWidth*(float64(i)+0.5)/float64(len(rows)) }
	c.text(left+panelWidth/2, y-8, `text-anchor="middle"`, string(rows[0].kind))
	for value := 0.0; value <= top; value += step {
		c.line("#d8dee4", "none", 1, [2]float64{left, height(value)}, [2]float64{left + panelWidth, height(value)})
		c.text(left-6, height(value)+4, `text-anchor="end"`, fmt.Sprint(value))
	}
	for i, r := range rows {
		c.text(across(i), y+panelHeight+18, `text-anchor="middle"`, fmt.Sprint(r.nodes))
	}
	c.text(left+panelWidth/2, y+panelHeight+34, `text-anchor="middle" fill="#57606a"`, "nodes")
	for _, s := range slices.Backward(drawn) {
		points := make([][2]float64, len(rows))
		for i, r := range rows {
			points[i] = [2]float64{across(i), height(of(r, s.scheduler))}
			fmt.Fprintf(&c.Builder, `<circle cx="%.1f" cy="%.1f" r="2.5" fill="%s"/>`+"\n", points[i][0], points[i][1], s.colour)
		}
		c.line(s.colour, s.dash, 2, points...)
	}
}
