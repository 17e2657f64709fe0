package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
)

func execute(ctx context.Context, root *cobra.Command) error { return root.ExecuteContext(ctx) }

func reloadRequests(context.Context) <-chan os.Signal {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	return hangups
}

// shutdownDelay is nil, because the agent asks systemd-logind itself.
func shutdownDelay(context.Context) func(time.Duration, func()) error { return nil }
