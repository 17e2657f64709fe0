package main

import (
	"bytes"
	"crypto/tls"
	"io"
	"log"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

const (
	nodeName  = "node1"
	rootDir   = "/var/lib/kubelet"
	configDir = "/etc/kubernetes/"
)

// agent is kernlet or the kubelet.
type agent struct {
	name    string
	command []string
	process *exec.Cmd
	client  *http.Client
}

func newAgent(name string) *agent {
	command, known := map[string][]string{
		"kernlet": {"run", "--config", configDir + "kernlet.hcl"},
		"kubelet": {"--config", configDir + "kubelet.yaml", "--kubeconfig", configDir + "kubelet.conf"},
	}[filepath.Base(name)]
	if !known {
		log.Panicf("%q is neither kernlet nor kubelet", name)
	}
	admin := must(tls.LoadX509KeyPair(configDir+"pki/admin.crt", configDir+"pki/admin.key"))
	//nolint:gosec // the agent signs its own certificate
	config := &tls.Config{Certificates: []tls.Certificate{admin}, InsecureSkipVerify: true}
	transport := &http.Transport{TLSClientConfig: config, ForceAttemptHTTP2: true}
	return &agent{name: name, command: command, client: &http.Client{Transport: transport}}
}

func (a *agent) start() {
	output := must(os.OpenFile("/var/log/"+filepath.Base(a.name)+".log", os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600))
	defer output.Close()
	a.process = exec.Command(a.name, a.command...)
	a.process.Stdout, a.process.Stderr = output, output
	check(a.process.Start())
}

func (a *agent) kill() {
	check(a.process.Process.Kill())
	_ = a.process.Wait() // it reports the kill
	a.client.CloseIdleConnections()
}

// processes lists the agent and then all its descendants, which is where its plugins are.
func (a *agent) processes() []int { return withDescendants(a.process.Process.Pid) }

// get asks as Prometheus does: compressed, and over a connection that stays open.
func (a *agent) get(route string) []byte {
	response, err := a.client.Get("https://127.0.0.1:10250" + route)
	check(err)
	defer response.Body.Close()
	body := must(io.ReadAll(response.Body))
	if response.StatusCode != http.StatusOK {
		log.Panicf("%s: %s", route, body)
	}
	return body
}

// traffic is what an agent has exchanged with the API server.
type traffic struct{ requests, bytes float64 }

func (a *agent) traffic() (total traffic) {
	for line := range strings.Lines(string(a.get("/metrics"))) {
		if strings.HasPrefix(line, "rest_client_requests_total{") {
			total.requests += must(strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, "}")+1:]), 64))
		}
	}
	// With --oneline, each socket's owner and its counters are on one line.
	sockets := must(exec.Command("ss", "--tcp", "--info", "--processes", "--oneline", "dport = :6443").Output())
	for socket := range bytes.Lines(sockets) {
		if !bytes.Contains(socket, []byte("pid="+strconv.Itoa(a.process.Process.Pid)+",")) {
			continue
		}
		for field := range strings.FieldsSeq(string(socket)) {
			if name, count, _ := strings.Cut(field, ":"); name == "bytes_sent" || name == "bytes_received" {
				total.bytes += must(strconv.ParseFloat(count, 64))
			}
		}
	}
	return total
}

// profile starts a CPU profile of kernlet, if those are wanted, and returns the function that waits for its end.
func (t turn) profile(name string, length time.Duration) (wait func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		if t.profiles != "" && t.agent.name == "kernlet" {
			profile := t.agent.get("/debug/pprof/profile?seconds=" + strconv.Itoa(int(length.Seconds())))
			check(os.WriteFile(filepath.Join(t.profiles, name+".pprof"), profile, 0o644))
		}
	}()
	return func() { <-done }
}
