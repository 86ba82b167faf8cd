package catalog

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/internal/docker/hazard"
)

// previewCommand says what a command will run, in lines for an approver to read.
func (r *recipe) previewCommand(v values, p bound.Process, c *bound.Command) []string {
	lines := r.preview(v, p)
	if len(c.Egress) > 0 {
		lines = append(lines, "reach "+strings.Join(c.Egress, ", "))
	}
	for _, listing := range c.Listings {
		for _, line := range listing.By.Entry.Preview {
			lines = append(lines, "first list "+listing.Param+": "+line)
		}
	}
	if c.KeepChildren {
		lines = append(lines, "leave what it starts running")
	}
	if c.Verify != nil {
		for _, line := range c.Verify.Entry.Preview {
			lines = append(lines, "then verify: "+line)
		}
	}
	return lines
}

func (r *recipe) previewContainer(v values, c *bound.Container) []string {
	lines := append([]string{"image " + c.Image}, r.preview(v, c.Process)...)
	lines = append(lines, previewService(c)...)
	for _, v := range c.Volumes {
		lines = append(lines, fmt.Sprintf("volume %s at %s, writable: %t, owned: %t", v.Name, v.Target, !v.ReadOnly, v.Owned))
	}
	for _, bind := range c.Binds {
		lines = append(lines, fmt.Sprintf("host path %s at %s, writable: %t", bind.Source, bind.Target, bind.Writable))
	}
	for _, n := range c.Networks {
		lines = append(lines, "network "+n.Name)
		for _, alias := range n.Aliases {
			lines = append(lines, "answer to "+alias+" on "+n.Name)
		}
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
	for _, name := range hazard.Names(c.Hazards()) {
		lines = append(lines, "hazard "+string(name))
	}
	return lines
}

// preview shows each secret as its reference, and fetches none.
func (r *recipe) preview(v values, p bound.Process) (lines []string) {
	add := func(label, text string) {
		if text != "" {
			lines = append(lines, label+" "+text)
		}
	}
	add("run", commandLine(p.Argv))
	add("as user", p.User)
	add("in", p.Dir)
	for _, variable := range r.env {
		add("with", variable.name+"="+variable.value.render(v))
	}
	for _, s := range r.secrets {
		source := s.ref.render(v)
		if s.fromCaller {
			source = "the caller; its value is not shown, and any other would pass too"
		}
		add("with secret", s.name+" from "+source)
	}
	add("on stdin", r.renderStdin(v, func(secret string) string { return "{" + secret + "}" }))
	return lines
}

// commandLine quotes as for a shell, only so that the reader sees where each argument ends.
func commandLine(argv []string) string {
	argv = slices.Clone(argv)
	for i, arg := range argv {
		if arg == "" || strings.ContainsAny(arg, " \t\r\n'\"\\") {
			argv[i] = "'" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
		}
	}
	return strings.Join(argv, " ")
}

func previewService(c *bound.Container) (lines []string) {
	if len(c.Args) > 0 {
		lines = append(lines, "give the entrypoint "+commandLine(c.Args))
	}
	if pull := c.Pull; pull != nil {
		lines = append(lines, fmt.Sprintf("pull from %s, only if missing: %t", pull.Registry, !pull.Always))
		if pull.LoginRef != "" {
			lines = append(lines, "log in there with the secret "+pull.LoginRef)
		}
	}
	if c.Restart != "" {
		lines = append(lines, "restart "+c.Restart)
	}
	if c.AutoRemove {
		lines = append(lines, "remove it when it stops")
	}
	if c.LogDriver == "none" {
		lines = append(lines, "keep no logs")
	}
	for _, p := range c.Ports {
		host := netip.AddrPortFrom(p.Address, p.Host).String()
		if p.Host == 0 {
			host = "a free port of " + p.Address.String()
		}
		lines = append(lines, fmt.Sprintf("publish %d/%s on %s", p.Container, p.Protocol, host))
	}
	for _, host := range c.ExtraHosts {
		lines = append(lines, "resolve "+strings.Replace(host, ":", " to ", 1))
	}
	return lines
}
