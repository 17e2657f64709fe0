package shutdown

import (
	"context"
	"errors"
)

func (o Options) check() error {
	if o.Periods.total() > 0 && o.Delay == nil {
		return errors.New("on Windows the shutdown block needs the agent to run as a service; remove it")
	}
	return nil
}

// watch ends only with an error. Windows never calls off a shutdown that it has announced.
func (m *Manager) watch(ctx context.Context) error {
	if err := m.options.Delay(m.options.Periods.total()+statusAllowance, func() {
		m.set(true)
		m.stopPods(ctx, m.options.Periods)
	}); err != nil {
		return err
	}
	<-ctx.Done()
	return ctx.Err()
}
