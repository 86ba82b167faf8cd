package primitivestest

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/internal/caveat"
	"github.com/capdock/capdock/internal/names"
	"github.com/capdock/capdock/primitives"
	"github.com/capdock/capdock/primitives/catalog"
)

// sample stands for a name, text or path that nobody has mentioned.
const sample = "sample"

// Samples are values for [Kit.Reach] to try beside those that it finds itself.
type Samples struct {
	Values map[string][]string // by parameter, as in a grant
	Paths  []string            // relative to every root
	Names  []string            // of containers to create
}

func merge(all []Samples) Samples {
	merged := Samples{Values: map[string][]string{}}
	for _, s := range all {
		merged.Paths, merged.Names = append(merged.Paths, s.Paths...), append(merged.Names, s.Names...)
		addValues(merged.Values, s.Values)
	}
	return merged
}

func addValues(to, from map[string][]string) {
	for param, values := range from {
		to[param] = append(to[param], values...)
	}
}

// A guesser chooses what to try.
type guesser struct {
	catalog *bound.Catalog
	given   Samples
	caveats map[string]*caveat.Program

	values       map[string][]string // signed or given, by parameter
	mentioned    []string            // in caveats that read arguments
	paths, names []string

	calls     []Call           // to try on each container
	untriable map[action]error // entries for which there are no arguments
}

// An action is a verb with its command, profile or root.
type action struct {
	verb  capability.Verb
	entry string
}

func newGuesser(c *catalog.Catalog, given Samples, hints []capability.Token) (*guesser, error) {
	g := &guesser{
		catalog: bound.Of(c), given: given, caveats: map[string]*caveat.Program{}, untriable: map[action]error{},
		values: map[string][]string{}, paths: []string{sample},
	}
	addValues(g.values, given.Values)
	for _, token := range hints {
		if err := g.read(token); err != nil {
			return nil, err
		}
	}
	g.names = slices.DeleteFunc(g.names, func(name string) bool { return !names.Valid(name) || names.IsID(name) })
	g.paths = slices.DeleteFunc(g.paths, func(p string) bool { return p == "." || !fs.ValidPath(p) })
	g.names, g.paths = distinct(append(g.names, given.Names...)), distinct(append(g.paths, given.Paths...))
	for _, verb := range capability.Verbs() {
		g.addCalls(verb)
	}
	return g, nil
}

// read takes from a token all that suggests a value.
func (g *guesser) read(token capability.Token) error {
	contents, err := token.Contents()
	if err != nil {
		return err
	}
	programs := caveat.NewCache()
	var patterns []string
	for _, link := range contents.Links {
		for _, grant := range link.Grants {
			addValues(g.values, grant.Values)
			if slices.Contains(grant.Verbs, capability.Create) {
				patterns = append(patterns, grant.Containers...)
			}
		}
		for _, text := range link.Caveats {
			if g.caveats[text], err = programs.Compile(text); err != nil {
				return err
			}
			g.readCaveat(text)
		}
	}
	g.names = append(g.names, sample)
	for _, pattern := range patterns {
		g.names = append(g.names, strings.ReplaceAll(pattern, "*", sample))
	}
	return nil
}

var (
	quoted = regexp.MustCompile(`"([^"\\]+)"|'([^'\\]+)'`)
	number = regexp.MustCompile(`-?\d+`)
)

// readCaveat looks for values on both sides of what a caveat tests. A miss costs only a guess.
func (g *guesser) readCaveat(text string) {
	program := g.caveats[text]
	for _, match := range quoted.FindAllStringSubmatch(text, -1) {
		literal := match[1] + match[2]
		around := []string{literal, literal + sample, sample + literal}
		if program.Reads(caveat.Args) {
			g.mentioned = append(g.mentioned, around...)
		}
		if g.readsName(text) {
			g.names = append(g.names, around...)
		}
		for i := 0; i < len(around) && program.Reads(caveat.Path); i++ {
			g.paths = append(g.paths, path.Clean(around[i]))
		}
	}
	for _, digits := range number.FindAllString(text, -1) {
		if n, err := strconv.Atoi(digits); err == nil && program.Reads(caveat.Args) {
			g.mentioned = append(g.mentioned, strconv.Itoa(n-1), digits, strconv.Itoa(n+1))
		}
	}
}

// readsName may err toward yes, since a program tells only that it reads some fact of the container.
func (g *guesser) readsName(text string) bool {
	return strings.Contains(text, "name") && g.caveats[text].Reads(caveat.Container)
}

// signals returns those to try. Only a caveat can tell one from another.
func (g *guesser) signals() (all []primitives.Signal) {
	if !slices.ContainsFunc(slices.Collect(maps.Keys(g.caveats)), func(text string) bool { return strings.Contains(text, "signal") }) {
		return []primitives.Signal{
			primitives.SIGHUP, primitives.SIGINT, primitives.SIGQUIT, primitives.SIGKILL,
			primitives.SIGUSR1, primitives.SIGUSR2, primitives.SIGTERM, primitives.SIGWINCH,
		}
	}
	for _, name := range names.Signals() {
		if signal, err := primitives.ParseSignal(name); err == nil {
			all = append(all, signal)
		}
	}
	return all
}

func (g *guesser) addCalls(verb capability.Verb) {
	if verb == capability.Kill {
		for _, signal := range g.signals() {
			g.calls = append(g.calls, Call{Verb: verb, Signal: signal})
		}
		return
	}
	paths := []string{""}
	if verb.OnFiles() {
		paths = g.paths
	}
	for _, entry := range g.catalog.Entries(verb) {
		combinations, err := g.arguments(verb, entry)
		if err != nil {
			g.untriable[action{verb, entry.Name}] = err
			combinations = []primitives.Args{nil} // so that a pattern can still name the entry
		}
		for _, args := range combinations {
			for _, p := range paths {
				g.calls = append(g.calls, Call{Verb: verb, Entry: entry.Name, Args: args, Path: p})
			}
		}
	}
	if verb == capability.Remove {
		g.calls = append(g.calls, Call{Verb: verb, Force: true})
	}
}

// checkOffers refuses to pass over an entry that the token may use.
func (g *guesser) checkOffers(ctx context.Context, client *primitives.Client) error {
	if len(g.untriable) == 0 {
		return nil
	}
	offers, err := client.Offers(ctx)
	for _, offer := range offers {
		if why := g.untriable[action{offer.Verb, offer.Name}]; why != nil {
			err = errors.Join(err, fmt.Errorf("cannot try %s %s: %w", offer.Verb, offer.Name, why))
		}
	}
	return err
}

// doubts reports each action that passed nowhere, if a better guess might have passed.
func (g *guesser) doubts(tried []attempt) error {
	passed, doubted := map[action]bool{}, map[action]string{}
	for _, a := range tried {
		if key := (action{a.Verb, a.Entry}); a.denial == nil {
			passed[key] = true
		} else if field := g.lacking(a); field != "" {
			doubted[key] = fmt.Sprintf("cannot tell whether the token allows %s %s: no guess passed, as in\n  %v\n"+
				"give Reach some Samples.%s, and it will judge by those", a.Verb, a.Entry, a.denial, field)
		}
	}
	maps.DeleteFunc(doubted, func(key action, _ string) bool { return passed[key] })
	if len(doubted) > 0 {
		return errors.New(strings.Join(slices.Sorted(maps.Values(doubted)), "\n"))
	}
	return nil
}

// lacking names the field of Samples that might have turned a denial, unless the test has filled it.
func (g *guesser) lacking(a attempt) string {
	reads := func(fact caveat.Fact) bool {
		return a.denial.Code == enforce.CodeCaveat && g.caveats[a.denial.Caveat].Reads(fact)
	}
	valueGiven := false
	for param := range a.Args {
		valueGiven = valueGiven || len(g.given.Values[param]) > 0
	}
	switch {
	case a.Verb == capability.Create && len(g.given.Names) == 0 && (a.denial.Code == enforce.CodeContainer && a.denial.Link > 1 || g.readsName(a.denial.Caveat)):
		return "Names"
	case len(g.given.Paths) == 0 && reads(caveat.Path) && (a.Path != "" || len(g.pathParams(a.Verb, a.Entry, a.Args)) > 0):
		return "Paths"
	case len(a.Args) > 0 && !valueGiven && reads(caveat.Args):
		return "Values"
	}
	return ""
}

func distinct(values []string) []string { return slices.Compact(slices.Sorted(slices.Values(values))) }
