package catalog

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// Preview says what the command will run, in lines for an approver to read. Each secret appears as
// its reference, and none is fetched.
func (b *BoundCommand) Preview() []string {
	v := slices.Clone(b.values)
	for _, arg := range b.paths {
		v[b.entry.param(arg.Param).index] = []string{path.Join(arg.Root.path, arg.Path)}
	}
	lines := b.command.preview(v, b.user, b.dir)
	if hosts := b.Egress(); len(hosts) > 0 {
		lines = append(lines, "reach "+strings.Join(hosts, ", "))
	}
	if verify := b.Verify(); verify != nil {
		for _, line := range verify.Preview() {
			lines = append(lines, "then verify: "+line)
		}
	}
	return lines
}

// Preview is [BoundCommand.Preview] for the container that the profile will make.
func (b *BoundProfile) Preview() []string {
	c := b.Proposed()
	lines := append([]string{"image " + c.Image}, b.profile.preview(b.values, c.User, c.Dir)...)
	for _, v := range c.Volumes {
		lines = append(lines, fmt.Sprintf("volume %s at %s, writable: %t, owned: %t", v.Name, v.Target, !v.ReadOnly, v.Owned))
	}
	for _, bind := range c.Binds {
		lines = append(lines, fmt.Sprintf("host path %s at %s, writable: %t", bind.Source, bind.Target, bind.Writable))
	}
	for _, n := range c.Networks {
		lines = append(lines, "network "+n.Name)
		for _, service := range n.Attach {
			lines = append(lines, "attach "+service+" to "+n.Name)
		}
	}
	for _, name := range c.Capabilities {
		lines = append(lines, "capability "+name)
	}
	for _, device := range c.Devices {
		lines = append(lines, "device "+device)
	}
	for _, hazard := range b.Hazards() {
		lines = append(lines, "hazard "+string(hazard))
	}
	return lines
}

func (r *recipe) preview(v values, user, dir string) (lines []string) {
	add := func(label, text string) {
		if text != "" {
			lines = append(lines, label+" "+text)
		}
	}
	argv := renderArgv(r.argv, v)
	for i, arg := range argv {
		// Quoted as for a shell, only so that the reader sees where each argument ends.
		if arg == "" || strings.ContainsAny(arg, " \t\r\n'\"\\") {
			argv[i] = "'" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
		}
	}
	add("run", strings.Join(argv, " "))
	add("as user", user)
	add("in", dir)
	for _, variable := range r.env {
		add("with", variable.name+"="+variable.value.render(v))
	}
	for _, s := range r.secrets {
		add("with secret", s.name+" from "+s.ref.render(v))
	}
	var stdin strings.Builder
	for _, part := range r.stdin {
		if part.slot && part.param == nil {
			stdin.WriteString("{" + part.text + "}")
		} else {
			stdin.WriteString(part.render(v))
		}
	}
	add("on stdin", stdin.String())
	return lines
}
