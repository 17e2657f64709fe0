// Package admit decides whether the node takes a pod, and keeps the account of what its pods have been granted.
package admit

import (
	"context"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kernlet/kernlet/core/podspec"
	"github.com/kernlet/kernlet/core/worker"
)

// Options configures an Admitter.
type Options struct {
	Rules  Rules
	Checks []Check
	Node   NodeSource
	// Terminate begins the end of a pod that is preempted, and does not wait for it.
	Terminate func(types.UID, worker.Termination)
}

// Check is one more reason, from outside this package, to turn a new pod away.
type Check struct {
	Reason string
	Admit  func(*v1.Pod) error
}

// NodeSource gives the Node that pods are checked against.
type NodeSource interface {
	// Node is the agent's copy, and FetchNode the API server's if there is one.
	Node() *v1.Node
	FetchNode(ctx context.Context) (*v1.Node, error)
	AwaitRegistered(ctx context.Context) error
}

// Admitter is all that a new pod must pass.
type Admitter struct {
	Options
	*allocations
	queue
}

// New returns an Admitter for a node that is empty.
func New(options Options) *Admitter {
	allocatable := func() v1.ResourceList { return options.Node.Node().Status.Allocatable }
	return &Admitter{Options: options, allocations: newAllocations(allocatable, func(victim *v1.Pod) {
		options.Terminate(victim.UID, worker.Termination{
			Reason: "Preempting", Message: "Preempted in order to admit critical pod", Disruption: true,
		})
	})}
}

// Arrive puts a pod at the end of the queue.
func (a *Admitter) Arrive(pod *v1.Pod) *Ticket { return a.arrive(pod, a.holds(pod.UID)) }

// Admit reserves room for a pod, or says why not.
func (a *Admitter) Admit(
	ctx context.Context, pod *v1.Pod, ticket *Ticket, waiting func(worker.Failure),
) (*worker.Termination, error) {
	defer ticket.End()
	if refusal := a.Rules.CheckSpec(pod); refusal != nil {
		return refusal, nil
	}
	for _, check := range a.Checks {
		if err := check.Admit(pod); err != nil {
			return Refuse(check.Reason, err.Error()), nil
		}
	}
	if refusal, err := a.checkNode(ctx, pod); refusal != nil || err != nil {
		return refusal, err
	}
	if err := a.awaitTurn(ctx, pod, ticket); err != nil {
		return nil, err
	}
	return a.Reserve(ctx, pod, func(why worker.Failure) {
		ticket.End()
		waiting(why)
	})
}

// awaitTurn lets a pod pass those that a new agent is still adopting, unless it needs one of them to leave.
// A Guaranteed pod may need their pinned CPUs, which are not in the account.
func (a *Admitter) awaitTurn(ctx context.Context, pod *v1.Pod, ticket *Ticket) error {
	if err := ticket.await(ctx, false); err != nil || a.fits(pod) && podspec.QOS(pod) != v1.PodQOSGuaranteed {
		return err
	}
	return ticket.await(ctx, true)
}

// checkNode makes a pod from the API server wait for the node's labels and taints there. A static pod does not wait.
func (a *Admitter) checkNode(ctx context.Context, pod *v1.Pod) (*worker.Termination, error) {
	if !podspec.IsStatic(pod) {
		if err := a.Node.AwaitRegistered(ctx); err != nil {
			return nil, err
		}
	}
	if CheckPlacement(pod, a.Node.Node()) == nil {
		return nil, nil
	}
	// A refusal is final, and the scheduler may have seen a label or taint change before this node has.
	node, err := a.Node.FetchNode(ctx)
	if err != nil {
		return nil, err
	}
	return CheckPlacement(pod, node), nil
}
