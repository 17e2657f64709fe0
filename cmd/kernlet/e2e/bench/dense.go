package main

import (
	"bytes"
	"fmt"
	"log"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const (
	// settleTime lets an agent finish what follows a start: events, late statuses and its records.
	settleTime   = 15 * time.Second
	scrapePeriod = 15 * time.Second
)

func burstName(i int) string { return fmt.Sprint("burst-", i) }

// fill starts all the pods at once: for each floor, and then through the agent, whose pods stay.
func (t turn) fill(beforeAgents func()) {
	removals := make([]func(), t.pods)
	for _, kind := range floors() {
		t.burst(kind+"_burst", func(i int) { removals[i] = t.runFloor(kind, kind+"-"+burstName(i)) })
		parallel(t.pods, func(i int) { removals[i]() })
		// The kernel goes on taking the network namespaces down.
		time.Sleep(time.Second)
	}
	beforeAgents()
	cluster := named("kube-apiserver", "etcd", "kube-scheduler", "kube-controller")
	cpu, clusterCPU := cpuMillis(t.agent.processes()), cpuMillis(cluster)
	t.burst("burst", func(i int) { t.api.run(newPod(burstName(i), idleShell), isReady) })
	t.figures.add("burst_agent_cpu_ms", cpuMillis(t.agent.processes())-cpu)
	t.figures.add("burst_cluster_cpu_ms", cpuMillis(cluster)-clusterCPU)
}

func (t turn) drain() {
	t.figures.time("drain_ms", func() { parallel(t.pods, func(i int) { t.api.deletePod(burstName(i)) }) })
	// An agent goes on cleaning up after the pods have left the API server.
	poll(func() bool { return len(entries(rootDir+"/pods")) == 0 })
	time.Sleep(time.Second)
}

// dense fills the node, leaves it idle, restarts the agent and empties the node.
func (t turn) dense() {
	for range t.bursts - 1 {
		t.fill(func() {})
		t.drain()
	}
	var empty traffic
	var updates int
	var began time.Time
	var cpu float64
	var profiled func()
	t.fill(func() {
		empty, updates, began = t.agent.traffic(), t.api.pods.updated(), time.Now()
		profiled, cpu = t.profile("burst", settleTime), cpuMillis(t.agent.processes())
	})
	time.Sleep(settleTime)
	t.figures.add("burst_settled_agent_cpu_ms", cpuMillis(t.agent.processes())-cpu)
	profiled()
	full, filling := t.agent.traffic(), time.Since(began)
	t.figures.add("status_writes_per_pod", float64(t.api.pods.updated()-updates)/float64(t.pods))

	t.atRest("idle", t.idle, time.Sleep)
	processes := t.agent.processes()
	t.figures.add("dense_pss_mib", pssMiB(processes, "Pss:"))
	t.figures.add("dense_file_pss_mib", pssMiB(processes, "Pss_File:"))
	t.figures.add("dense_plugins_pss_mib", pssMiB(processes[1:], "Pss:"))

	// What an idle node sends in the same time is no cost of the starts.
	idle, idling := t.agent.traffic(), time.Since(began)-filling
	record := func(unit string, empty, full, idle float64) {
		perSecond := (idle - full) / idling.Seconds()
		t.figures.add("idle_api_"+unit+"_per_minute", 60*perSecond)
		t.figures.add("start_api_"+unit, (full-empty-perSecond*filling.Seconds())/float64(t.pods))
	}
	record("requests", empty.requests, full.requests, idle.requests)
	record("bytes", empty.bytes, full.bytes, idle.bytes)

	t.restart()
	t.drain()
}

// burst starts the pods at once, and records the time and what the whole machine's CPUs did in it.
func (t turn) burst(figure string, start func(int)) {
	before := machineCPUMillis()
	t.figures.time(figure+"_ms", func() { parallel(t.pods, start) })
	t.figures.add(figure+"_machine_cpu_ms", machineCPUMillis()-before)
}

// restart replaces one of the pods each time, so that the node never has more than the others.
func (t turn) restart() {
	for i := range min(t.samples, t.pods) {
		t.api.deletePod(burstName(i))
		// The last agent has then taken up all its pods.
		time.Sleep(3 * time.Second)
		t.figures.time("agent_restart_ms", func() {
			t.agent.kill()
			t.agent.start()
			t.api.run(newPod(burstName(i), idleShell), isReady)
		})
	}
}

// probed measures pods that each have an HTTP liveness and readiness probe, every ten seconds, and then adds scrapes.
func (t turn) probed() {
	name := func(i int) string { return fmt.Sprint("probed-", i) }
	probe := &v1.Probe{TimeoutSeconds: 5, ProbeHandler: v1.ProbeHandler{
		HTTPGet: &v1.HTTPGetAction{Port: intstr.FromInt32(80)},
	}}
	parallel(t.pods, func(i int) {
		pod := newPod(name(i), "echo ok >/tmp/index.html; httpd -h /tmp; "+idleShell)
		pod.Spec.Containers[0].LivenessProbe, pod.Spec.Containers[0].ReadinessProbe = probe, probe
		t.api.run(pod, isReady)
	})
	time.Sleep(settleTime)
	t.atRest("probed", t.idle/4, time.Sleep)

	scrape := func() {
		for _, route := range []string{"/stats/summary", "/metrics/resource", "/metrics/cadvisor"} {
			if last := name(t.pods - 1); !bytes.Contains(t.agent.get(route), []byte(last)) {
				log.Panicf("%s leaves out %s", route, last)
			}
		}
	}
	scrape() // the first one connects, and has its access reviewed
	t.atRest("scraped", t.idle/4, func(length time.Duration) {
		for end := time.Now().Add(length); time.Until(end) > 0; {
			next := time.Now().Add(min(scrapePeriod, time.Until(end)))
			time.Sleep(time.Until(next) / 2)
			scrape()
			time.Sleep(time.Until(next))
		}
	})
	t.figures.add("scraped_pss_mib", pssMiB(t.agent.processes(), "Pss:"))
	parallel(t.pods, func(i int) { t.api.deletePod(name(i)) })
}

// atRest records the CPU use while wait runs. The runtime's shows what work an agent passes on to it.
func (t turn) atRest(name string, length time.Duration, wait func(time.Duration)) {
	defer t.profile(name, length)()
	users := map[string][]int{
		"agent": t.agent.processes(), "containerd": named("containerd"), "shims": named("containerd-shim"),
	}
	before, began := map[string]float64{}, time.Now()
	for user, pids := range users {
		before[user] = cpuMillis(pids)
	}
	wait(length)
	for user, pids := range users {
		t.figures.add(name+"_"+user+"_millicores", (cpuMillis(pids)-before[user])/time.Since(began).Seconds())
	}
}
