package pluginhost

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/kernlet/kernlet/core/internal/sys/checkpoint"
	pluginv1 "github.com/kernlet/kernlet/proto/kernlet/plugin/v1"
)

const answerVersion = 1

// answer is what a dormant plugin said when it was validated. With it, the next agent need not launch the plugin only
// to stop it again. A plugin that wakes is validated in any case.
type answer struct {
	// Question is a digest of the program and of all that it was told.
	Question         string   `json:"question"`
	Version          string   `json:"pluginVersion"`
	Provides         []string `json:"provides,omitempty"`
	SocketDirs       []string `json:"socketDirs,omitempty"`
	RegistrationType string   `json:"registrationType,omitempty"`
	ListenSockets    []string `json:"listenSockets,omitempty"`
}

func (l *launcher) answerFile(spec Spec) string {
	return filepath.Join(l.answersDir, spec.Kind+"."+spec.Name+".json")
}

// question is empty unless the plugin is a bundled one without settings, whose answer depends on nothing else.
func (l *launcher) question(spec Spec, binary fs.FileInfo) string {
	if l.answersDir == "" || spec.Path+spec.Attach+spec.SHA256+spec.Config != "" {
		return ""
	}
	path, _ := l.binary(spec) // it has been found
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	// Some systems give every file the same time. A Go program's first pages hold a hash of the rest.
	const head = 8 << 10
	digest := sha256.New()
	if _, err := io.CopyN(digest, file, head); err != nil {
		return ""
	}
	fmt.Fprintln(digest, binary.Size(), binary.ModTime().UnixNano(), spec.implementation(),
		l.node.GetName(), l.node.GetRootDir(), l.node.GetStandalone())
	return fmt.Sprintf("%x", digest.Sum(nil))
}

// planOrRecall gives a plan without a process if the plugin's answer is on record.
func (l *launcher) planOrRecall(ctx context.Context, spec Spec, binary fs.FileInfo) (*plan, error) {
	question := l.question(spec, binary)
	if question == "" {
		return l.plan(ctx, spec, binary)
	}
	if a, err := checkpoint.Load[answer](l.answerFile(spec), answerVersion); err == nil && a.Question == question {
		return &plan{spec: spec, binary: binary, version: a.Version, provides: a.Provides, dormancy: &pluginv1.Dormancy{
			SocketDirs: a.SocketDirs, RegistrationType: a.RegistrationType, ListenSockets: a.ListenSockets,
		}}, nil
	}
	p, err := l.plan(ctx, spec, binary)
	if err == nil && p.dormancy != nil {
		p.question = question
	}
	return p, err
}

// saveAnswer may fail, which costs the next agent a launch.
func (l *launcher) saveAnswer(p *plan) {
	_ = checkpoint.Save(l.answerFile(p.spec), answerVersion, answer{
		Question: p.question, Version: p.version, Provides: p.provides, SocketDirs: p.dormancy.GetSocketDirs(),
		RegistrationType: p.dormancy.GetRegistrationType(), ListenSockets: p.dormancy.GetListenSockets(),
	})
}
