package main

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"text/tabwriter"
)

// samples holds one agent's measurements, by figure. The floors' are those taken during its turns.
type samples map[string][]float64

func (s samples) add(figure string, value float64) { s[figure] = append(s[figure], value) }
func (s samples) time(figure string, f func())     { s.add(figure, millis(f)) }

// median is zero for a figure that was not measured.
func (s samples) median(figure string) float64 {
	sorted := slices.Sorted(slices.Values(s[figure]))
	if len(sorted) == 0 {
		return 0
	}
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}

// results are by agent.
type results map[string]samples

// row compares one of kernlet's figures with the kubelet's or with a floor. Target is the highest acceptable Ratio.
type row struct {
	Figure  string  `json:"figure"`
	Against string  `json:"against"`
	Ratio   float64 `json:"ratio"`
	Target  float64 `json:"target"`
	Kernlet float64 `json:"kernlet"`
	Other   float64 `json:"other"`
}

func targets() []row {
	target := func(figure, against string, ratio float64) row {
		return row{Figure: figure, Against: against, Target: ratio}
	}
	return []row{
		target("start_ms", confinedFloor, 1.15),
		target("start_ms", plainFloor, 1.25),
		target("burst_ms", confinedFloor, 1.25),
		target("burst_ms", plainFloor, 1.2),
		target("start_ms", "kubelet", 0.35),
		target("start_3_init_ms", "kubelet", 0.3),
		target("job_ms", "kubelet", 0.3),
		target("delete_ms", "kubelet", 0.3),
		target("static_restart_ms", "kubelet", 0.15),
		target("configmap_update_ms", "kubelet", 0.01),
		target("node_ready_ms", "kubelet", 0.25),
		target("agent_restart_ms", "kubelet", 0.25),
		target("burst_agent_cpu_ms", "kubelet", 0.4),
		target("status_writes_per_pod", "kubelet", 1),
		target("idle_agent_millicores", "kubelet", 0.03),
		target("probed_agent_millicores", "kubelet", 0.1),
		target("scraped_agent_millicores", "kubelet", 0.25),
		target("idle_containerd_millicores", "kubelet", 1),
		target("dense_pss_mib", "kubelet", 0.6),
	}
}

// rows leaves out the targets of which a side was not measured.
func (r results) rows() []row {
	rows := []row{}
	for _, row := range targets() {
		row.Kernlet, row.Other = r["kernlet"].median(row.Figure), r["kubelet"].median(row.Figure)
		if row.Against != "kubelet" {
			row.Other = r["kernlet"].median(row.Against + "_" + row.Figure)
		}
		if len(r["kernlet"][row.Figure]) > 0 && row.Other > 0 {
			row.Ratio = row.Kernlet / row.Other
			rows = append(rows, row)
		}
	}
	return rows
}

// report prints every figure and then the targets, as a Markdown table, and writes the files.
func (r results) report(w io.Writer, agents []string, dir string) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprint(table, "figure")
	for _, agent := range agents {
		fmt.Fprint(table, "\t", agent)
	}
	for _, figure := range slices.Sorted(maps.Keys(r[agents[0]])) {
		fmt.Fprint(table, "\n", figure)
		for _, agent := range agents {
			fmt.Fprintf(table, "\t%.1f", r[agent].median(figure))
		}
	}
	check(table.Flush())

	rows := r.rows()
	fmt.Fprintln(w, "\n\n| Figure | kernlet | Compared with | Ratio | Target | Met |\n|---|--:|--:|--:|--:|---|")
	for _, row := range rows {
		fmt.Fprintf(w, "| `%s` | %.1f | %s %.1f | %.3g | %g | %s |\n", row.Figure, row.Kernlet, row.Against, row.Other,
			row.Ratio, row.Target, map[bool]string{true: "yes", false: "no"}[row.Ratio <= row.Target])
	}
	check(os.MkdirAll(dir, 0o755))
	for name, content := range map[string][]byte{
		"bench.json": must(json.MarshalIndent(rows, "", "  ")), "bench-samples.json": must(json.Marshal(r)),
		"bench.svg": draw(rows),
	} {
		check(os.WriteFile(filepath.Join(dir, name), append(content, '\n'), 0o644))
	}
}
