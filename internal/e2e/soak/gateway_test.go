package soak_test

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/http/httptest"
	"strconv"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/moby/moby/api/pkg/stdcopy"
	docker "github.com/moby/moby/client"
	"github.com/stretchr/testify/assert"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/gateway"
)

// unchangedClient is Docker's own client on a gateway. Its exit code 0 must mean one run and all of the output.
func (c *caller) unchangedClient() {
	server := httptest.NewServer(gateway.New(c.client(), gateway.Options{}))
	defer server.Close()
	raw, err := docker.New(docker.WithHost("tcp://" + server.Listener.Addr().(*net.TCPAddr).String()))
	if !assert.NoError(c.t, err) {
		return
	}
	defer raw.Close()

	_, err = raw.ContainerStop(c.ctx, bystander, docker.ContainerStopOptions{})
	assert.True(c.t, err != nil && !cerrdefs.IsNotFound(err), "wrong pass: the gateway answered a stop of the bystander with %v", err)
	_, err = raw.ContainerInspect(c.ctx, supervised, docker.ContainerInspectOptions{})
	assert.False(c.t, cerrdefs.IsNotFound(err), "false outcome: the gateway does not find a container that is there")
	c.noteRead("gateway inspect", err)

	cmd := c.command(supervised, "count")
	stdout, stderr, code, err := execOn(c.ctx, raw, "/bin/sh", "-c", countScript, "sh", cmd.counter, strconv.Itoa(cmd.size))
	c.checkSecret("the gateway's stream", stderr)
	if err == nil && code != 0 {
		err = fmt.Errorf("exit code %d: %s", code, stderr)
	}
	if c.noteRead("gateway exec", err) && (stdout != pattern(cmd.size) || c.file(cmd.counter) == "") {
		c.t.Errorf("false outcome: the gateway's exit code is 0, with %d of %d bytes", len(stdout), cmd.size)
	}
}

func execOn(ctx context.Context, raw *docker.Client, argv ...string) (stdout, stderr string, code int, err error) {
	made, err := raw.ExecCreate(ctx, supervised, docker.ExecCreateOptions{Cmd: argv, AttachStdout: true, AttachStderr: true})
	if err != nil {
		return "", "", 0, err
	}
	stream, err := raw.ExecAttach(ctx, made.ID, docker.ExecAttachOptions{})
	if err != nil {
		return "", "", 0, err
	}
	defer stream.Close()
	var out, errOut bytes.Buffer
	_, _ = stdcopy.StdCopy(&out, &errOut, stream.Reader) // the exit code must tell of any fault
	ended, err := raw.ExecInspect(ctx, made.ID, docker.ExecInspectOptions{})
	return out.String(), errOut.String(), ended.ExitCode, err
}

// tenants has several subjects use one operation ID. Each has a record of its own, so each command runs.
func (c *caller) tenants() {
	id := primitives.OperationID(c.unique("op"))
	for _, subject := range []string{"ann", "bob", "cy"} {
		spec := c.node.spec("soak-*")
		if spec.Subject = subject; !c.admit(c.mint(spec)) {
			return
		}
		cmd := c.command(supervised, "count")
		res, err := cmd.call(c.ctx, c.client(), id)
		c.note("tenant", res.Outcome, err)
		assert.False(c.t, res.Replayed, "wrong pass: %s was given another's record", subject)
		assert.NotErrorIs(c.t, err, enforce.ErrOperationTaken)
		c.judge(cmd.change, res, " as "+subject)
	}
}
