package volumes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	v1 "k8s.io/api/core/v1"

	"github.com/kernlet/kernlet/core/internal/cluster/events"
	"github.com/kernlet/kernlet/core/internal/cluster/podcerts"
	"github.com/kernlet/kernlet/core/internal/sys/notify"
	"github.com/kernlet/kernlet/core/podspec"
	volumev1 "github.com/kernlet/kernlet/proto/kernlet/volume/v1"
)

// podVolumes is one pod's volumes between SetUp and TearDown.
type podVolumes struct {
	options    *Options
	populators *registry
	// life ends at teardown.
	life    context.Context
	end     context.CancelFunc
	changed notify.Broadcast

	mu sync.Mutex
	// byName has each volume, and each copy under its copyName. Pod volumes that name one claim share an entry.
	byName map[string]*volume
	// pod is SetUp's latest, and info what reconcile last made of it for the populators.
	pod  *v1.Pod
	info *volumev1.Pod
	// used holds the volumes that a container refers to, in the spec's order. Only those are set up.
	used []*volume
	// keepers has one for each podCertificate projection that a populator has asked for.
	keepers []*podcerts.Keeper
}

// volume is one volume of a pod, whose lock guards all but the first five fields.
type volume struct {
	owner *podVolumes
	// source is the first pod volume that this stands for, and claim the name of its claim, if it has one.
	source *v1.Volume
	claim  string
	// copyName is set for a copy of source that serves a single mount.
	copyName string
	// reread wakes followClaim.
	reread notify.Signal

	// bound is set by followClaim once the claim is resolved.
	bound *boundClaim
	// blocked is why the core cannot ask a populator for the volume.
	blocked string
	// populator was last asked for spec, under revision. reconcile sets them.
	populator *populator
	spec      *volumev1.Volume
	revision  uint64
	// asked is when the populator's current try began, and zero once the volume is ready.
	asked time.Time
	// progress is the populator's last report, perhaps on an earlier revision.
	progress *volumev1.Progress
	// warned is the last failure that was recorded as an event.
	warned string
	// placeholder records, once, that the volume got a placeholder for its token.
	placeholder sync.Once
}

func newPodVolumes(pod *v1.Pod, options *Options, populators *registry) *podVolumes {
	p := &podVolumes{options: options, populators: populators, pod: pod, byName: map[string]*volume{}}
	p.life, p.end = context.WithCancel(context.Background())
	byClaim := map[string]*volume{}
	for i := range pod.Spec.Volumes {
		if source := &pod.Spec.Volumes[i]; source.Image == nil {
			claim := claimName(pod, source)
			if claim == "" || byClaim[claim] == nil {
				byClaim[claim] = &volume{owner: p, source: source, claim: claim}
			}
			p.byName[source.Name] = byClaim[claim]
		}
	}
	return p
}

// update takes the pod as it is now, or nil after the plugins or the node have changed.
func (p *podVolumes) update(pod *v1.Pod) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if pod == p.pod && p.info != nil {
		return
	}
	if pod != nil {
		p.pod = pod
		// A node cannot watch claims, so touching a pod is the way to have them read at once.
		for _, v := range p.used {
			v.reread.Notify()
		}
	}
	p.reconcile()
}

// close ends the pod's requests and watches.
func (p *podVolumes) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.end()
	p.changed.Notify()
}

// reconcile tells the populators of every volume that differs from what they were last told.
func (p *podVolumes) reconcile() {
	if p.life.Err() != nil {
		return
	}
	defer p.changed.Notify()
	p.addUsed()
	node := &p.options.Node().Status
	info := describePod(p.pod, node.Allocatable)
	podChanged := !proto.Equal(info, p.info)
	p.info = info
	for _, v := range p.used {
		if v.claim != "" && v.bound == nil {
			continue
		}
		spec, err := describeVolume(p.pod, v.source, v.bound, node)
		if claim := spec.GetClaim(); claim != nil {
			claim.SelinuxLabels = mountLabels(p.pod, claim, labelsShared(p.options.SELinuxMount, node.NodeInfo.KubeletVersion))
		}
		var server *populator
		if err == nil {
			server, err = p.populators.route(spec, v.source, v.bound)
		}
		if err == nil && server == nil {
			err = fmt.Errorf("no volume plugin serves the type %s", spec.GetType())
		}
		if err != nil {
			v.block(err)
			continue
		}
		v.blocked, spec.Name = "", cmp.Or(v.copyName, spec.GetName())
		if v.populator != nil && v.populator != server {
			v.populator.withdraw(p.pod.UID, v.spec.GetName())
		}
		if podChanged || server != v.populator || !proto.Equal(spec, v.spec) {
			v.spec, v.populator = spec, server
			v.request()
		}
	}
}

// addUsed adds the volumes that a container refers to. An ephemeral container may bring more later.
func (p *podVolumes) addUsed() {
	pod, used := p.pod, usedVolumes(p.pod)
	for _, source := range pod.Spec.Volumes {
		if v := p.byName[source.Name]; v != nil && used[source.Name] && !slices.Contains(p.used, v) {
			if p.used = append(p.used, v); v.claim != "" {
				go v.followClaim(p.life, claimResolver{p.options, pod})
			}
		}
	}
	for _, c := range podspec.Containers(pod) {
		for index, mount := range c.VolumeMounts {
			if name := copyName(pod, c.Container, index); name != "" && p.byName[name] == nil {
				p.byName[name] = &volume{owner: p, source: p.byName[mount.Name].source, copyName: name}
				p.used = append(p.used, p.byName[name])
			}
		}
	}
}

// await returns once all volumes are ready.
func (p *podVolumes) await(ctx context.Context, waiting func(why string)) error {
	for said := ""; ; {
		changed := p.changed.Next()
		why := p.waitingFor()
		if why == "" {
			return p.life.Err()
		}
		if why != said {
			said = why
			waiting(why)
		}
		select {
		case <-changed:
		case <-p.life.Done():
			return errors.New("the pod's volumes were torn down")
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// waitingFor is empty when all volumes are ready.
func (p *podVolumes) waitingFor() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	var reasons []string
	for _, v := range p.used {
		why, answered := v.progress.GetMessage(), v.progress != nil && v.progress.GetRevision() == v.revision
		switch {
		case answered && v.progress.GetMount() != nil:
			continue
		case v.blocked != "":
			why = v.blocked
		case v.populator == nil:
			why = "its claim is being read"
		case !answered || why == "":
			why = fmt.Sprintf("volume plugin %q is setting it up", v.populator.Name())
		}
		if reason := fmt.Sprintf("volume %q: %s", v.source.Name, why); !slices.Contains(reasons, reason) {
			reasons = append(reasons, reason)
		}
	}
	return strings.Join(reasons, "; ")
}

// request asks for the volume, which is not ready until its populator has answered.
func (v *volume) request() {
	v.revision = v.owner.populators.revision.Add(1)
	if v.asked.IsZero() {
		v.asked = time.Now()
	}
	v.populator.setUp(request{volume: v, pod: v.owner.pod, info: v.owner.info, spec: v.spec, revision: v.revision})
}

// noteProgress takes a populator's report. It takes the pod's lock itself.
func (v *volume) noteProgress(progress *volumev1.Progress) {
	if pod := v.takeProgress(progress); pod != nil && progress.GetAttachLimitReached() && progress.GetMount() == nil {
		v.owner.options.Reject(pod.UID, "VolumeAttachmentLimitExceeded", fmt.Sprintf(
			"Pod was rejected: Node has reached its volume attachment limit: volume %q: %s",
			v.source.Name, progress.GetMessage()))
	}
}

// takeProgress returns the pod, or nil if the report is out of date.
func (v *volume) takeProgress(progress *volumev1.Progress) *v1.Pod {
	v.owner.mu.Lock()
	defer v.owner.mu.Unlock()
	if progress.GetRevision() != v.revision || v.owner.life.Err() != nil {
		return nil
	}
	progress.Message = truncate(progress.GetMessage())
	v.progress = progress
	v.timeSetUp(progress)
	if progress.GetFailed() || progress.GetMount() != nil {
		v.warn(progress.GetMessage())
	}
	if progress.GetExpandedBytes() > 0 {
		v.reread.Notify()
	}
	v.owner.changed.Notify()
	return v.owner.pod
}

func (v *volume) block(err error) {
	v.blocked = err.Error()
	v.warn(v.blocked)
	v.owner.changed.Notify()
}

func (v *volume) warnOfPlaceholder(pod *v1.Pod) {
	v.placeholder.Do(func() {
		v.owner.options.Events.Record(events.Pod(pod, ""), v1.EventTypeWarning, "PlaceholderToken",
			"The API server could not be reached, so the service account token is a placeholder until it is back. "+
				"A program that reads the token only once must then be restarted.")
	})
}

// warn records a failure once. An empty message ends it.
func (v *volume) warn(message string) {
	if message != "" && message != v.warned {
		v.owner.options.Events.Record(events.Pod(v.owner.pod, ""), v1.EventTypeWarning, "FailedMount",
			fmt.Sprintf("MountVolume.SetUp failed for volume %q: %s", v.source.Name, message))
	}
	v.warned = message
}
