// Command bench compares kernlet with the kubelet from outside. It runs on the node of a lab that has no agent, and
// starts each of them in turn. docs/performance.md explains the figures.
package main

import (
	"flag"
	"log"
	"os"
	"slices"
	"strings"
	"time"
)

type settings struct {
	rounds, samples, bursts, pods int
	idle                          time.Duration
	parts                         []string
	// profiles is a folder for kernlet's CPU profiles, or empty.
	profiles string
}

func main() {
	var s settings
	flag.IntVar(&s.rounds, "rounds", 2, "turns of each agent; an even number cancels a steady drift")
	flag.IntVar(&s.bursts, "bursts", 2, "runs of the burst in a turn")
	flag.IntVar(&s.samples, "samples", 7, "runs of each single-pod measurement in a turn")
	flag.IntVar(&s.pods, "pods", 30, "pods in the burst and at idle")
	// Go collects garbage at least every two minutes.
	flag.DurationVar(&s.idle, "idle", 2*time.Minute, "length of the idle measurement; those with probes take a quarter")
	flag.StringVar(&s.profiles, "profiles", "", "`folder` for CPU profiles of kernlet; it needs server.profiling")
	parts := flag.String("parts", "single,slow,dense,probed", "the measurements to take")
	agents := flag.String("agents", "kubelet,kernlet", "the agents to measure; a path adds another build of kernlet")
	out := flag.String("out", ".", "`folder` for bench.json, bench-samples.json and bench.svg")
	flag.Parse()
	s.parts = strings.Split(*parts, ",")

	api, runtimes := dialAPI(), dialRuntimes()
	names, results := strings.Split(*agents, ","), results{}
	for _, name := range names {
		results[name] = samples{}
	}
	order := slices.Clone(names)
	for round := range s.rounds {
		for _, name := range order {
			log.Printf("round %d of %d: %s", round+1, s.rounds, name)
			turn{s, round, newAgent(name), api, runtimes, results[name]}.run()
		}
		// Whoever goes first in one round goes last in the next.
		slices.Reverse(order)
	}
	results.report(os.Stdout, names, *out)
}

// turn is one agent's time on the node.
type turn struct {
	settings
	round    int
	agent    *agent
	api      *apiClient
	runtimes *runtimes
	figures  samples
}

func (t turn) run() {
	t.join()
	// The kubelet takes minutes over the slow part, and far from its targets there is no need to repeat it.
	for _, part := range []struct {
		name    string
		measure func()
		once    bool
	}{
		{"single", t.single, false}, {"dense", t.dense, false}, {"probed", t.probed, false},
		{"slow", t.configMapUpdate, true}, {"slow", t.staticRestart, true},
	} {
		if slices.Contains(t.parts, part.name) && (t.round == 0 || !part.once) {
			part.measure()
		}
	}
	t.leave()
}

// join starts the agent on a new node, a few times over.
func (t turn) join() {
	for i := range min(t.samples, 3) {
		if i > 0 {
			t.leave()
		}
		t.figures.time("node_ready_ms", func() { t.agent.start(); t.api.nodes.await(nodeName, isNodeReady) })
		time.Sleep(time.Second)
	}
	time.Sleep(5 * time.Second)
	t.figures.add("empty_pss_mib", pssMiB(t.agent.processes(), "Pss:"))
}

// leave takes away all that the agent has left, in the cluster and on the node.
func (t turn) leave() {
	poll(func() bool { return len(entries(rootDir+"/pods")) == 0 })
	t.agent.kill()
	t.runtimes.removeAgentsPods()
	t.api.deleteNode()
	for _, path := range entries(rootDir) {
		check(os.RemoveAll(path))
	}
}
