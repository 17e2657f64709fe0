package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"

	"github.com/kernlet/kernlet/cmd/kernlet/preflight"
	"github.com/kernlet/kernlet/cmd/kernlet/takeover"
	"github.com/kernlet/kernlet/core/config"
	"github.com/kernlet/kernlet/core/handover"
)

func rollbackCommand() *cobra.Command {
	var yes bool
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "rollback",
		Short: "Undo a takeover, without restarting a container",
		Long: "Have the kubelet's service run the kubelet again, with records of all the pods that are running.\n" +
			"A pod that would be disturbed is named first. If this command is interrupted, run it again.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return rollBack(cmd, yes, timeout) },
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask before disturbing the pods that are named")
	timeoutFlag(cmd, &timeout)
	return cmd
}

func rollBack(cmd *cobra.Command, yes bool, timeout time.Duration) error {
	service, err := takeover.Recorded()
	agent, agentErr := preflight.FindAgent()
	kubeletRuns := agentErr == nil && !agent.Kernlet
	switch {
	case kubeletRuns && errors.Is(err, takeover.ErrNotTakenOver):
		fmt.Fprintln(cmd.OutOrStdout(), "The kubelet already runs this node.")
		c, refused := preflight.Config(agent)
		if refused != nil {
			return nil //nolint:nilerr // kernlet cannot have run with these settings
		}
		withdrawFeatures(cmd)
		return handover.Node{RootDir: c.Node.RootDir, Log: hclog.Default()}.Abandon()
	case err != nil:
		return fmt.Errorf("%w; docs/takeover.md says how to go back by hand", err)
	case kubeletRuns: // a command was interrupted, and this process may be on its way out
		return restoreKubelet(cmd, service, timeout)
	}
	node := handover.Node{RootDir: service.Node().RootDir, Log: hclog.Default()}
	casualties, err := node.Casualties(cmd.Context(), service.Node().RuntimeEndpoint)
	if err != nil {
		return err
	}
	if agentErr == nil {
		misplaced, err := preflight.Misplaced(cmd.Context(), agent)
		if err != nil {
			fmt.Fprintln(cmd.ErrOrStderr(), oneLine("warning: the pods' node selectors are not checked: "+err.Error()))
		}
		for _, pod := range misplaced {
			casualties = append(casualties,
				handover.Casualty{Pod: pod, Cause: "it will be rejected, since it no longer matches the node's labels"})
		}
	}
	for _, casualty := range casualties {
		fmt.Fprintln(cmd.OutOrStdout(), oneLine(casualty.Pod+": "+casualty.Cause))
	}
	if len(casualties) > 0 && !yes && !confirmed(cmd, "Go back to the kubelet anyway?") {
		return errors.New("nothing has changed; move those pods first, or use --yes")
	}
	return restoreKubelet(cmd, service, timeout)
}

func confirmed(cmd *cobra.Command, question string) bool {
	fmt.Fprint(cmd.OutOrStdout(), question+" [y/N] ")
	answer, err := bufio.NewReader(cmd.InOrStdin()).ReadString('\n')
	if err != nil {
		fmt.Fprintln(cmd.OutOrStdout())
	}
	answer = strings.ToLower(strings.TrimSpace(answer))
	return answer == "y" || answer == "yes"
}

func restoreKubelet(cmd *cobra.Command, service takeover.Service, timeout time.Duration) error {
	fmt.Fprintf(cmd.OutOrStdout(), "Switching %s back to the kubelet.\n", oneLine(service.String()))
	ctx, cancel := context.WithTimeout(cmd.Context(), timeout)
	defer cancel()
	if err := service.RunKubelet(ctx); err != nil {
		return err
	}
	if err := takeover.Await(ctx, service.Node(), false); err != nil {
		return fmt.Errorf("the kubelet has not become healthy, and its log says why: %w", err)
	}
	withdrawFeatures(cmd)
	fmt.Fprintln(cmd.OutOrStdout(), "The kubelet runs this node.")
	return service.Forget(cmd.Context())
}

func withdrawFeatures(cmd *cobra.Command) {
	if err := preflight.WithdrawFeatures(cmd.Context()); err != nil {
		fmt.Fprintln(cmd.ErrOrStderr(),
			oneLine("warning: the Node may still declare kernlet's features; see docs/takeover.md: "+err.Error()))
	}
}

func handBackCommand() *cobra.Command {
	defaults := config.Default()
	node := handover.Node{Log: hclog.Default()}
	var endpoint, imageEndpoint string
	cmd := &cobra.Command{
		Use:   "hand-back",
		Short: "Prepare the root folder for the kubelet, while no agent runs",
		Long: "Write the kubelet's records of the running pods, and remove kernlet's. kernlet rollback does this itself.\n" +
			"It is for a node on which you switch the service by hand: stop kernlet, run this, and start the kubelet.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return node.HandBack(cmd.Context(), endpoint, imageEndpoint)
		},
	}
	cmd.Flags().StringVar(&node.RootDir, "root-dir", defaults.Node.RootDir, "the agents' root `FOLDER`")
	cmd.Flags().StringVar(&endpoint, "runtime-endpoint", defaults.Runtime.Endpoint, "the runtime's `SOCKET`")
	cmd.Flags().StringVar(&imageEndpoint, "image-endpoint", "", "the image service's `SOCKET`, if it has its own")
	return cmd
}
