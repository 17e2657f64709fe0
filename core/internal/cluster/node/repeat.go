package node

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kernlet/kernlet/core/internal/sys/notify"
)

// repeat runs a step now, whenever due is notified, and again after the time that the step returns.
// A failed step is retried with backoff, and an outage is logged once for each kind of refusal.
func (m *Manager) repeat(
	ctx context.Context, what string, due *notify.Signal, step func(context.Context) (time.Duration, error),
) {
	initial := notify.Backoff(100*time.Millisecond, 5*time.Second)
	backoff, failing, reason := initial, false, metav1.StatusReasonUnknown
	for {
		due.Clear()
		next, err := step(ctx)
		switch {
		case ctx.Err() != nil:
			return
		case err != nil && (!failing || apierrors.ReasonForError(err) != reason):
			reason = apierrors.ReasonForError(err)
			m.options.Log.Warn(what+" failed; retrying", "error", err)
		case err == nil && failing:
			m.options.Log.Info(what + " works again")
		}
		if failing = err != nil; failing {
			next = wait.Jitter(backoff.Step(), 0.2)
		} else {
			backoff = initial
		}
		if !due.Wait(ctx, next) {
			return
		}
	}
}
