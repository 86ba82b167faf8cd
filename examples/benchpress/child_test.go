//go:build unix

package main

import (
	"bufio"
	"bytes"
	"context"
	"crypto/ed25519"
	"database/sql"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/enforce/sqlstore"
	"github.com/capdock/capdock/internal/inner"
	"github.com/capdock/capdock/internal/ledger"
	"github.com/capdock/capdock/internal/testing/testdb"
	"github.com/capdock/capdock/primitives"
)

const (
	childVariable = "BENCHPRESS_TEST_CHILD"

	// childLease is what a second run waits out. A shorter one would lapse on a busy machine.
	childLease = 2 * time.Second
)

var (
	steps  = []string{"stop", "remove", "drop", "release"}
	phases = []string{"before its intent", "before it acts", "before its record", "after its record"}
)

// A checkpoint is one of the phases of one of the steps. They are numbered in the order of a teardown.
type checkpoint int

func (c checkpoint) String() string {
	return steps[int(c)/len(phases)] + " " + phases[int(c)%len(phases)]
}

// A moment is when to kill: exactly at a checkpoint, or some time after it has been passed.
type moment struct {
	At    checkpoint
	After time.Duration
}

// A childJob is all that the child process is told.
type childJob struct {
	DB                              testdb.DB
	Key                             ed25519.PublicKey
	Host, Shim, RootPassword, Token string
	Bench                           Bench
	Kill                            moment
}

func TestMain(m *testing.M) {
	if os.Getenv(childVariable) == "" {
		os.Exit(m.Run())
	}
	if err := childMain(context.Background()); err != nil {
		log.Fatal(err)
	}
	waitForKill()
}

// waitForKill returns only if the parent has died, which closes stdin.
func waitForKill() { _, _ = io.Copy(io.Discard, os.Stdin) }

func childMain(ctx context.Context) error {
	var job childJob
	if err := json.NewDecoder(os.Stdin).Decode(&job); err != nil {
		return err
	}
	db, err := sql.Open(job.DB.Driver, job.DB.DSN)
	if err != nil {
		return err
	}
	store, err := sqlstore.New(ctx, db)
	if err != nil {
		return err
	}
	enforcer, err := enforce.New(enforce.Config{
		Keys: []ed25519.PublicKey{job.Key}, Store: inner.New[ledger.Store](&checkpoints{Store: inner.Of(store), kill: job.Kill}), OperationLease: childLease,
	})
	if err != nil {
		return err
	}
	w, err := NewWorker(Node{job.Bench.Node, primitives.Node{Host: job.Host}, job.Shim, job.RootPassword}, enforcer)
	if err != nil {
		return err
	}
	token, err := capability.Parse(job.Token)
	if err != nil {
		return err
	}
	return w.Teardown(ctx, token, job.Bench)
}

// checkpoints finds a step's phases around its two writes to the store, and tells the parent of one.
type checkpoints struct {
	ledger.Store
	kill moment
	next checkpoint
}

func (c *checkpoints) pass() {
	if c.next == c.kill.At {
		if fmt.Println("now"); c.kill.After == 0 {
			waitForKill()
		}
	}
	c.next++
}

func (c *checkpoints) Spend(ctx context.Context, counters []ledger.Counter, op *ledger.Operation, lease time.Duration) error {
	c.pass()
	defer c.pass()
	return c.Store.Spend(ctx, counters, op, lease)
}

func (c *checkpoints) Finish(ctx context.Context, executor ledger.Executor, report ledger.Report, rest ledger.Update) error {
	c.pass()
	defer c.pass()
	return c.Store.Finish(ctx, executor, report, rest)
}

// crash runs a teardown in a child process, and kills it with SIGKILL.
func (s *service) crash(t *testing.T, node Node, b Bench, kill moment) {
	t.Helper()
	token, err := s.issuer.Teardown(b)
	require.NoError(t, err)
	child := exec.CommandContext(t.Context(), os.Args[0])
	var stderr bytes.Buffer
	child.Env, child.Stderr = append(os.Environ(), childVariable+"=1"), &stderr
	stdin, err := child.StdinPipe()
	require.NoError(t, err)
	stdout, err := child.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, child.Start())
	require.NoError(t, json.NewEncoder(stdin).Encode(childJob{s.db, s.key, node.Docker.Host, node.Shim, node.RootPassword, token.Encode(), b, kill}))

	if bufio.NewScanner(stdout).Scan() {
		time.Sleep(kill.After)
		require.NoError(t, child.Process.Signal(syscall.SIGKILL))
	}
	require.EqualError(t, child.Wait(), "signal: killed", &stderr)
}
