package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"runtime"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kernlet/kernlet/cmd/internal/heap"
	"github.com/kernlet/kernlet/cmd/kernlet/kubelet"
	"github.com/kernlet/kernlet/core/agent"
	"github.com/kernlet/kernlet/core/config"
	"github.com/kernlet/kernlet/core/control"
)

func runCommand() *cobra.Command {
	var path string
	cmd := &cobra.Command{
		Use:   "run --config FILE",
		Short: "Run the agent",
		Long: "Run the agent until it is stopped, which stops no pod. SIGHUP reloads the plugin blocks.\n" +
			"The files in the folder plugins.d beside the config add plugins, and are read whenever they change.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return serve(cmd, func() (*config.Config, []kubelet.Note, error) {
				c, err := config.Load(path)
				return c, nil, err
			})
		},
	}
	configFlag(cmd, &path)
	_ = cmd.MarkFlagRequired("config")
	return cmd
}

func configFlag(cmd *cobra.Command, path *string) {
	cmd.Flags().StringVarP(path, "config", "c", "", "the HCL config `FILE`")
	_ = cmd.MarkFlagFilename("config", "hcl")
	warnOfSecondConfig(cmd)
}

// warnOfSecondConfig only warns, because the kubelet and earlier releases take the last of several.
func warnOfSecondConfig(cmd *cobra.Command) {
	flag := cmd.Flags().Lookup("config")
	flag.Value = &singleConfig{Value: flag.Value, cmd: cmd}
}

type singleConfig struct {
	pflag.Value
	cmd *cobra.Command
}

func (s *singleConfig) Set(path string) error {
	if earlier := s.String(); earlier != "" && earlier != path {
		fmt.Fprintf(s.cmd.ErrOrStderr(), "warning: --config %q is not read, because --config %q replaces it; "+
			"to add plugins, put a file into the folder plugins.d beside the config\n", earlier, path)
	}
	return s.Value.Set(path)
}

// loader reads the config. Each note names a setting that has no effect.
type loader func() (c *config.Config, notes []kubelet.Note, err error)

// serve runs the agent with the config that load gives, and calls load again at each SIGHUP.
func serve(cmd *cobra.Command, load loader) error {
	ctx, flags := cmd.Context(), map[string]string{}
	cmd.Flags().Visit(func(flag *pflag.Flag) { flags[flag.Name] = flag.Value.String() })
	hangups := reloadRequests(ctx)
	c, notes, err := load()
	if err != nil {
		return err
	}
	// Without a config file, as the kubelet may run, the agent looks in its root folder.
	var pluginDir string
	if file := flags["config"]; file != "" {
		if pluginDir, err = config.PluginDir(file); err != nil {
			return err
		}
	}
	log := newLogger(c.Logging)
	recent := control.RecordLog(log)
	for _, note := range notes {
		if note.Warning {
			log.Warn(note.Text)
		} else {
			log.Info(note.Text)
		}
	}
	reloads := make(chan *config.Config)
	go reloadOn(ctx, hangups, load, reloads, log)
	if !c.Server.Profiling {
		// Nobody could read the samples, and their table takes memory.
		runtime.MemProfileRate = 0
	}
	relaxTimers()
	go heap.TrimWhenQuiet(ctx)
	return agent.Run(ctx, agent.Options{
		Config: c, Reloads: reloads, Flags: flags, Release: ownVersion(), Log: log,
		PluginDir: pluginDir, RecentLog: recent, DelayShutdown: shutdownDelay(ctx),
		Configz: func() json.RawMessage { return kubelet.Configz(c) },
	})
}

func reloadOn(
	ctx context.Context, hangups <-chan os.Signal, load loader, reloads chan<- *config.Config, log hclog.Logger,
) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-hangups:
		}
		c, _, err := load()
		if err != nil {
			log.Error("the new config is refused, and nothing has changed", "error", err)
			continue
		}
		select {
		case <-ctx.Done():
		case reloads <- c:
		}
	}
}
