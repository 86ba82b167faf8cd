// Package trees moves Go's source tree into a container and out again, beside docker cp.
package trees

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/capdock/capdock/bench/interleave"
	"github.com/capdock/capdock/bench/site"
	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/testing/realengine"
)

const (
	putRow = "trees: put Go's source tree"
	getRow = "trees: get Go's source tree"

	speedTarget = 1.5
	maxResident = 64 << 20
)

// Suite runs each contender as a new process, against a volume. capdock has the config that init writes,
// so it also puts each file's digest in the audit file.
func Suite(report *interleave.Report) error {
	return site.With(report, []string{putRow, getRow}, func(ctx context.Context, s *site.Site) (err error) {
		r := &rig{Site: s, report: report}
		defer func() { err = errors.Join(err, r.close(ctx)) }()
		if err := r.open(); err != nil {
			return err
		}
		return errors.Join(r.put(ctx), r.get(ctx))
	})
}

type rig struct {
	*site.Site
	report      *interleave.Report
	source, out string
	flags       []string // capdock's config and token
	name, id    string   // of the container
}

func (r *rig) open() error {
	goroot, err := r.Run("go", "env", "GOROOT")
	if err != nil {
		return err
	}
	if r.source, err = filepath.EvalSymlinks(filepath.Join(goroot, "src")); err != nil {
		return err
	}
	r.name = realengine.UniqueName("bench-trees")
	r.out = filepath.Join(os.TempDir(), r.name)
	config, err := r.Configure("roots: {work: {path: /work}}\n")
	if err != nil {
		return err
	}
	token, err := r.Mint(capability.Grant{Containers: []string{r.name}, Verbs: []capability.Verb{capability.FileRead, capability.FileWrite}, Roots: []string{"work"}})
	r.flags = []string{"--config", config, "--token-file", token.File}
	return err
}

func (r *rig) close(ctx context.Context) (err error) {
	if r.id != "" {
		err, r.id = r.Docker.Remove(ctx, r.id), ""
	}
	return errors.Join(err, os.RemoveAll(r.out))
}

func (r *rig) capdock(call, dir string, more ...string) []string {
	return append(append([]string{"./capdock", "file", call, r.name, "work", dir}, more...), r.flags...)
}

// renew makes a container with an empty volume, which has its shim already.
func (r *rig) renew(ctx context.Context) error {
	if err := r.close(ctx); err != nil {
		return err
	}
	made, err := r.Docker.Run(ctx, r.name, `{"Volumes": {"/work": {}}}`)
	if r.id = made.ID; err == nil {
		_, err = r.Run(r.capdock("ls", ".")...)
	}
	return err
}

func (r *rig) put(ctx context.Context) error {
	if !r.report.Wants(putRow) {
		return nil
	}
	theirs := []string{"docker", "cp", "-q", r.source, r.name + ":/work/src"}
	return r.compare(ctx, putRow, func() error { return r.renew(ctx) },
		contender{name: "capdock file put", argv: r.capdock("put", "src", "--from", r.source)},
		contender{name: "docker cp", argv: theirs, target: speedTarget},
		contender{name: "docker cp, and then sync", argv: append([]string{"sh", "-c", `"$@" && sync`, "sh"}, theirs...)})
}

func (r *rig) get(ctx context.Context) error {
	if !r.report.Wants(getRow) {
		return nil
	}
	if err := r.renew(ctx); err != nil {
		return err
	}
	ours := r.capdock("get", "src", "--to", r.out)
	for _, argv := range [][]string{r.capdock("put", "src", "--from", r.source), ours, {"diff", "-r", r.source, r.out}} {
		if _, err := r.Run(argv...); err != nil {
			return err
		}
	}
	return r.compare(ctx, getRow, func() error { return os.RemoveAll(r.out) },
		contender{name: "capdock file get", argv: ours},
		contender{name: "docker cp", argv: []string{"docker", "cp", "-q", r.name + ":/work/src", r.out}, target: speedTarget})
}

type contender struct {
	name   string
	argv   []string
	target float64
	costs  []cost
}

// compare runs reset before each turn, and flushes the disk, so that nobody pays for another's writes.
func (r *rig) compare(ctx context.Context, row string, reset func() error, contenders ...contender) error {
	prepare := func() error { return errors.Join(reset(), exec.Command("sync").Run()) }
	comparison := interleave.Comparison{Name: row}
	for i := range contenders {
		c := &contenders[i]
		comparison.Contenders = append(comparison.Contenders, interleave.Contender{Name: c.name, Target: c.target, Prepare: func(int) (interleave.Op, error) {
			return func(int) error {
				spent, err := costOf(r.Command(c.argv...))
				c.costs = append(c.costs, spent)
				return err
			}, prepare()
		}})
	}
	if err := errors.Join(r.report.Compare(comparison), prepare()); err != nil {
		return err
	}
	var cpu []string
	for _, c := range contenders {
		cpu = append(cpu, c.name+" "+medianCost(c.costs).String())
	}
	fmt.Fprintf(r.report.Out, "  CPU time of the whole machine, and of the command alone: %s\n", strings.Join(cpu, "; "))

	command, shim, err := r.peaks(ctx, r.Command(contenders[0].argv...))
	if err == nil {
		verdict := r.report.Judge(row, "under 64 MiB on each side", max(command, shim) < maxResident)
		fmt.Fprintf(r.report.Out, "  peak memory: the command %d MiB, the shim %d MiB; %s\n", command>>20, shim>>20, verdict)
	}
	return err
}
