package preflight

import (
	"context"
	"time"

	"github.com/kernlet/kernlet/core/agent"
)

// WithdrawFeatures takes the features that kernlet declared off the Node, with the credentials of the running agent.
func WithdrawFeatures(ctx context.Context) error {
	p, err := FindAgent()
	if err != nil {
		return err
	}
	c, err := Config(p)
	if err != nil || c.Cluster.Kubeconfig == "" {
		return err
	}
	client, err := agent.OpenAPI(c.Cluster.Kubeconfig, rotatedIn(c))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	return agent.WithdrawFeatures(ctx, client, c.Node.Name)
}
