package simulation

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// process can be down or frozen.
type process struct {
	// Until back it refuses calls, and until thaw it leaves them unanswered.
	back, thaw time.Time
}

var errAway = status.Error(codes.Unavailable, "simulated failure")

// faults is what the seed has in store for one call.
type faults struct {
	// there is the request's time on its way, and back the reply's.
	there, back           time.Duration
	killBefore, killAfter bool
	refused, replyLost    bool
	// outlives says that the request still arrives if the agent dies after sending it.
	outlives bool
}

func (a *agent) faultsOf(name string) faults {
	rng := a.rng(name)
	f := faults{there: upTo(rng, 20*time.Millisecond)}
	if !a.faulty {
		return f
	}
	switch throw := rng.IntN(200); {
	case throw == 0:
		f.killBefore = true
	case throw == 1:
		f.killAfter = true
	case throw < 7:
		f.refused = true
	case throw < 10:
		f.replyLost = true
	case throw < 13:
		f.there *= 200
	case throw < 15:
		f.back = upTo(rng, 3*time.Second)
	case throw < 60:
		f.back = upTo(rng, 40*time.Millisecond)
	}
	f.outlives = rng.IntN(4) > 0
	return f
}

// call is how every request of an agent reaches the world. It takes time, and may fail before or after
// its effect, or be the moment at which the agent is killed. effect runs under the lock.
func (a *agent) call(ctx context.Context, to *process, name string, effect func() error) error {
	a.mu.Lock()
	if a.instant {
		defer a.mu.Unlock()
		a.trace("%s", name)
		return effect()
	}
	caller, _ := ctx.Value(callerKey{}).(string)
	f, dead, frozen := a.faultsOf(caller+name), a.dead, time.Now().Before(a.self.thaw)
	a.mu.Unlock()
	if dead {
		return errAway
	}
	if frozen {
		// A frozen agent would not have got this far, so the call's time limit has not begun.
		if a.awaitThaw(context.Background(), &a.self, f.there) != nil || errors.Is(ctx.Err(), context.Canceled) {
			return errAway
		}
		ctx = context.WithoutCancel(ctx)
	}
	arrival := time.Now().Add(f.there)
	if err := a.wait(ctx, f.there); err != nil {
		a.arriveLate(arrival, f, to, name, effect)
		return err
	}
	if err := a.awaitThaw(ctx, to, f.there); err != nil {
		return a.reply(ctx, f, err)
	}
	return a.reply(ctx, f, a.arrive(f, to, name, effect))
}

func noEffect() error { return nil }

// received withholds the reply of a failed call, which an effect that arrives late may still write to.
func received[T any](reply *T, err error) (*T, error) {
	if err != nil {
		return nil, err
	}
	return reply, nil
}

func (a *agent) arrive(f faults, to *process, name string, effect func() error) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if f.killBefore {
		a.kill()
	}
	if f.refused || f.killBefore && !f.outlives || time.Now().Before(to.back) {
		a.trace("%s: fails", name)
		return errAway
	}
	err := effect()
	a.trace("%s: %v", name, err)
	if f.killAfter {
		a.kill()
	}
	if f.replyLost || a.dead {
		a.trace("%s: its reply is lost", name)
		return errAway
	}
	return err
}

// arriveLate lets a dead agent's request take effect, perhaps after the next agent has begun.
// Plugins die with their agent.
func (a *agent) arriveLate(at time.Time, f faults, to *process, name string, effect func() error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.dead && f.outlives && to != &a.pluginHost && !at.Before(to.thaw) {
		time.AfterFunc(time.Until(at), func() { _ = a.arrive(f, to, "late "+name, effect) })
	}
}

func (a *agent) reply(ctx context.Context, f faults, err error) error {
	if f.back > 0 {
		if err := a.wait(ctx, f.back); err != nil {
			return err
		}
	}
	if err := a.awaitThaw(context.Background(), &a.self, f.there); err != nil {
		return err
	}
	if ctx.Err() != nil {
		return status.FromContextError(ctx.Err()).Err()
	}
	return err
}

// awaitThaw adds lag to a wait, so that those who waited do not all go on at once.
func (a *agent) awaitThaw(ctx context.Context, p *process, lag time.Duration) error {
	for {
		a.mu.Lock()
		left := time.Until(p.thaw)
		a.mu.Unlock()
		if left <= 0 {
			return nil
		}
		if err := a.wait(ctx, left+lag); err != nil {
			return err
		}
	}
}

// wait ends early, with gRPC's error, if ctx ends or the agent dies.
func (a *agent) wait(ctx context.Context, duration time.Duration) error {
	select {
	case <-time.After(duration):
		return nil
	case <-ctx.Done():
		return status.FromContextError(ctx.Err()).Err()
	case <-a.death:
		return errAway
	}
}
