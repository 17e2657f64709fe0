package pluginhost

import (
	"errors"
	"testing"
	"testing/synctest"
)

func TestAPluginThatIsStillStartingDoesNotPassItsProbation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		i := &Instance{state: Starting, plan: &plan{}}
		verdict := make(chan error, 1)
		go func() { verdict <- i.works(t.Context()) }()
		synctest.Wait()
		i.lastErr = errors.New("it did not take the node's current state")
		i.enter(Restarting, nil)
		wantError(t, <-verdict, "did not take")
	})
}
