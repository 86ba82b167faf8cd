// Package lifecycle stops containers in four places. One of them goes around the fleet.
package lifecycle

import (
	"context"
	"os/exec"

	"github.com/capdock/capdock/primitives"
)

func Pause(ctx context.Context, c *primitives.Client, name string) error {
	_, err := c.Stop(ctx, name)
	return err
}

func Redeploy(ctx context.Context, c *primitives.Client, name string) error {
	_, err := c.Stop(ctx, name)
	return err
}

func Expire(ctx context.Context, _ *primitives.Client, name string) error {
	return exec.CommandContext(ctx, "docker", "stop", name).Run()
}

func Teardown(ctx context.Context, c *primitives.Client, name string) error {
	_, err := c.Stop(ctx, name)
	return err
}
