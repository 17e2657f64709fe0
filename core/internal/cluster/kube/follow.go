package kube

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/kernlet/kernlet/core/internal/sys/notify"
)

const (
	// A watch is renewed now and then, so that one which died without a word is noticed.
	watchLifetime = 5 * time.Minute
	listTimeout   = time.Minute
	// In a longer outage the cluster may have been restored from a backup, and have reached the old version again.
	longestResume = time.Minute
	// Versions expire for all nodes at once, as when the API server restarts, so their lists are spread out.
	relistSpread = 2 * time.Second
	// unconfirmedLifetime is that of a watch which may be on a version that the API server has lost.
	unconfirmedLifetime = 15 * time.Second
)

// Follower receives a resource's objects. Its functions are called from one goroutine, in order.
type Follower[P any] struct {
	// Reset gives the whole set: at the start, and whenever changes may have been missed.
	Reset func(objects []P)
	// Change gives one object that was added, modified or deleted.
	Change func(object P, deleted bool)
	// Failed, if set, hears of each error before it is retried.
	Failed func(err error)
	// Resumed, if set, hears that a watch goes on after an error, with nothing missed.
	Resumed func()
	// Connected, if set, hears of each watch that does not just renew one whose time was up.
	Connected func()
}

// Follow lists and then watches the objects that match a field selector until ctx ends. Unlike an
// informer it keeps no copy of them, runs no timer while idle, and retries quickly at first.
func (r Resource[T, P]) Follow(ctx context.Context, fieldSelector string, follower Follower[P]) {
	initial := notify.Backoff(10*time.Millisecond, 5*time.Second)
	// heard is when the API server last served a watch or a list, or said that it was too busy to.
	var heard time.Time
	// unsure is set once a watch has broken off, until the API server is known to have its version.
	var unsure bool
	// renewing is set after a watch that has lasted as long as it asked for.
	var renewing bool
	var err error
	for version, backoff := "", initial; ; {
		var watcher watch.Interface
		resuming, failed := version != "", err != nil
		if err = nil; !resuming {
			version, err = r.relist(ctx, fieldSelector, follower)
			heard, unsure = time.Now(), false
		}
		lifetime, asked := wait.Jitter(watchLifetime, 1).Truncate(time.Second), time.Now()
		if err == nil {
			watcher, err = r.watch(ctx, fieldSelector, version, lifetime)
		}
		if err == nil && unsure {
			unsure, err = r.confirm(ctx, watcher, fieldSelector, version)
		}
		var lasted time.Duration
		if err == nil {
			follower.watching(resuming && failed, renewing)
			began := time.Now()
			version, err = r.stream(watcher, version, unsure, follower)
			heard, lasted = time.Now(), time.Since(began)
		}
		if lasted > initial.Cap {
			backoff = initial
		}
		unsure, renewing = unsure || lasted < watchLifetime, ranOut(asked, lifetime, err)
		pause := wait.Jitter(max(backoff.Step(), retryAfter(err)), 0.5)
		switch {
		case ctx.Err() != nil:
			return
		case isExpired(err):
			if version = ""; resuming {
				pause = rand.N(relistSpread) //nolint:gosec // jitter
			}
		case apierrors.IsTooManyRequests(err):
			heard = time.Now()
		case time.Since(heard) > longestResume:
			version = ""
		}
		follower.failed(err)
		if !notify.Sleep(ctx, pause) {
			return
		}
	}
}

func (f Follower[P]) failed(err error) {
	if err != nil && !isExpired(err) && f.Failed != nil {
		f.Failed(err)
	}
}

func ranOut(asked time.Time, lifetime time.Duration, err error) bool {
	return err == nil && time.Since(asked) >= lifetime
}

func (f Follower[P]) watching(afterError, renewing bool) {
	if !renewing && f.Connected != nil {
		f.Connected()
	}
	if afterError && f.Resumed != nil {
		f.Resumed()
	}
}

func isExpired(err error) bool { return apierrors.IsResourceExpired(err) || apierrors.IsGone(err) }

func retryAfter(err error) time.Duration {
	seconds, _ := apierrors.SuggestsClientDelay(err)
	return time.Duration(seconds) * time.Second
}

func (r Resource[T, P]) relist(ctx context.Context, selector string, follower Follower[P]) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	objects, version, err := r.List(ctx, selector)
	if err != nil {
		return "", fmt.Errorf("listing %s: %w", r.plural, err)
	}
	follower.Reset(objects)
	return version, nil
}

// boundedWatch ends at a deadline, or when it is stopped.
type boundedWatch struct {
	watch.Interface
	cancel context.CancelFunc
}

func (w boundedWatch) Stop() {
	w.Interface.Stop()
	w.cancel()
}

func (r Resource[T, P]) watch(
	ctx context.Context, selector, version string, lifetime time.Duration,
) (watch.Interface, error) {
	ctx, cancel := context.WithTimeout(ctx, lifetime+callTimeout)
	watcher, err := r.scope(r.client.Get()).VersionedParams(&metav1.ListOptions{
		Watch: true, FieldSelector: selector, ResourceVersion: version, AllowWatchBookmarks: true,
		TimeoutSeconds: new(int64(lifetime.Seconds())),
	}, r.params).Watch(ctx)
	// client-go passes off a connection that was closed or timed out as an empty watch.
	if _, open := watcher.(*watch.StreamWatcher); err != nil || !open {
		cancel()
		return nil, fmt.Errorf("watching %s: %w", r.plural, cmp.Or(err, io.ErrUnexpectedEOF))
	}
	return boundedWatch{watcher, cancel}, nil
}

// confirm stops a watch whose version the API server has not reached, as after a restore from backup. Such a
// watch is accepted, but stays silent. With no answer the watch goes on for a while, and the next asks again.
func (r Resource[T, P]) confirm(
	ctx context.Context, watcher watch.Interface, selector, version string,
) (unsure bool, err error) {
	// The API server answers this from its cache.
	err = r.scope(r.client.Get()).VersionedParams(&metav1.ListOptions{
		FieldSelector: selector, Limit: 1,
		ResourceVersion: version, ResourceVersionMatch: metav1.ResourceVersionMatchNotOlderThan,
	}, r.params).MaxRetries(0).Timeout(callTimeout).Do(ctx).Error()
	if !apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge) {
		return err != nil, nil
	}
	watcher.Stop()
	return true, apierrors.NewResourceExpired(err.Error())
}

// stream returns the version to go on from, or none when only a new list will do.
func (r Resource[T, P]) stream(
	watcher watch.Interface, version string, unconfirmed bool, follower Follower[P],
) (string, error) {
	defer watcher.Stop()
	var timeIsUp <-chan time.Time
	if unconfirmed {
		timeIsUp = time.After(wait.Jitter(unconfirmedLifetime, 1))
	}
	for {
		var event watch.Event
		var open bool
		select {
		case event, open = <-watcher.ResultChan():
		case <-timeIsUp:
		}
		if !open {
			return version, nil
		}
		object, ok := event.Object.(P)
		if !ok {
			err := apierrors.FromObject(event.Object)
			if !apierrors.IsTooManyRequests(err) {
				version = ""
			}
			return version, fmt.Errorf("watching %s: %w", r.plural, err)
		}
		version = object.GetResourceVersion()
		if event.Type != watch.Bookmark {
			object.SetManagedFields(nil)
			follower.Change(object, event.Type == watch.Deleted)
		}
	}
}
