package learn

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/capdock/capdock/primitives/catalog"
)

// fewBoxes is how many entries of one shape are written apart. More are joined, though that allows combinations which were not seen.
const fewBoxes = 4

var (
	// slotLike matches text that a catalog would take for a slot. No parameter of ours has a capital, so ${HOME} is safe.
	slotLike = regexp.MustCompile(`\$\{[A-Z][A-Z0-9_]*\}|\{[A-Za-z_][\w-]*\}`)

	optionAndValue = regexp.MustCompile(`^(--?[\w-]+=)(.*)()$`)
	hostPort       = regexp.MustCompile(`^(.*:)(\d+)(:\d+(?:/\w+)?)$`)

	// multiTools do something else altogether for each first argument, so each gets an effect of its own.
	multiTools = strings.Fields("git go npm yarn pnpm pip pip3 cargo apt apt-get apk busybox systemctl supervisorctl service")
)

func escape(text string) string {
	return slotLike.ReplaceAllStringFunc(text, func(found string) string {
		if found[0] == '$' {
			return found
		}
		return "{" + found + "}"
	})
}

// A leaf is one string of an entry. If it is open, the value in its middle may become a parameter.
type leaf struct {
	node                  *yaml.Node
	path                  []string
	prefix, value, suffix string
	open                  bool
}

func (l *leaf) isWord() bool { return l.path[0] == "argv" || l.path[0] == "args" }

func leavesOf(entry *yaml.Node) (leaves []leaf) {
	walk(entry, nil, func(path []string, n *yaml.Node) {
		if n.Kind != yaml.ScalarNode {
			return
		}
		l := leaf{node: n, path: path, value: n.Value}
		split := func(around *regexp.Regexp) bool {
			m := around.FindStringSubmatch(n.Value)
			if m != nil {
				l.prefix, l.value, l.suffix = m[1], m[2], m[3]
			}
			return m != nil
		}
		switch key := path[len(path)-1]; path[0] {
		case "argv", "args":
			words := child(entry, path[0]).Content
			subcommand := key == "1" && plainWord.MatchString(n.Value) && (len(words) > 2 || slices.Contains(multiTools, NameOf([]string{words[0].Value})))
			// These may be code for a program that the catalog does not know, such as the image's entrypoint.
			l.open = key != "0" && !subcommand && (key != "1" || path[0] != "args" || words[0].Value != "-c") && !strings.ContainsFunc(n.Value, unicode.IsSpace) && (split(optionAndValue) || !strings.HasPrefix(n.Value, "-"))
		case "ports":
			l.open = split(hostPort)
		case "volumes", "networks":
			l.open = key == "name" || len(path) == 2 && n.Value != "bridge"
		case "env", "labels", "hostname", "dir", "memory", "cpus", "pids", "shm_size":
			l.open = true
		}
		l.open = l.open && l.value != "" && !strings.Contains(l.value, withheld)
		leaves = append(leaves, l)
	})
	return leaves
}

// shapeOf is the same for entries that differ only in the values of open leaves.
func shapeOf(leaves []leaf) string {
	var key strings.Builder
	for _, l := range leaves {
		if l.open {
			l.value = ""
		}
		fmt.Fprintf(&key, "%q %q %q %q %t\n", l.path, l.prefix, l.value, l.suffix, l.open)
	}
	return key.String()
}

// A box is calls of one shape that become one entry. It allows each combination of its leaves' values.
type box struct {
	entry  *yaml.Node // that of its first call
	values [][]string // for each leaf
	calls  []*call
}

func newBox(entry *yaml.Node, c *call) *box {
	b := &box{entry: entry, calls: []*call{c}}
	for _, l := range leavesOf(entry) {
		b.values = append(b.values, []string{l.value})
	}
	return b
}

func joinBoxes(boxes []*box) *box {
	whole := &box{entry: boxes[0].entry, values: make([][]string, len(boxes[0].values))}
	for _, b := range boxes {
		whole.calls = append(whole.calls, b.calls...)
		for i := range b.values {
			whole.values[i] = append(whole.values[i], b.values[i]...)
		}
	}
	for i, values := range whole.values {
		whole.values[i] = sortedSet(values)
	}
	return whole
}

// groupBy keeps the order in which keys first turn up.
func groupBy[T any](items []T, key func(T) string) (groups [][]T) {
	index := map[string]int{}
	for _, item := range items {
		k := key(item)
		if _, known := index[k]; !known {
			index[k], groups = len(groups), append(groups, nil)
		}
		groups[index[k]] = append(groups[index[k]], item)
	}
	return groups
}

// joinWhereSame joins the boxes that differ at most in one leaf, which allows nothing that was not seen.
func joinWhereSame(boxes []*box, leaf int) (joined []*box) {
	for _, group := range groupBy(boxes, func(b *box) string { return fmt.Sprintf("%q%q", b.values[:leaf], b.values[leaf+1:]) }) {
		joined = append(joined, joinBoxes(group))
	}
	return joined
}

// generalize turns boxes of one shape into few. usable says whether the catalog takes an entry as it is, and so keeps
// parameters out of code. If loosely is set, numbers become ranges and many boxes become one.
func generalize(boxes []*box, loosely bool, usable func(*yaml.Node) bool) (few []*box) {
	whole := joinBoxes(boxes)
	for i, values := range whole.values {
		if len(values) == 1 {
			continue
		}
		only := newBox(whole.entry, nil)
		if only.values[i] = values; !usable(only.node(false)) {
			for _, group := range groupBy(boxes, func(b *box) string { return b.values[i][0] }) {
				few = append(few, generalize(group, loosely, usable)...)
			}
			return few
		}
	}
	few = joinWhereSame(boxes, 0)
	for i := len(whole.values) - 1; i > 0; i-- {
		if len(whole.values[i]) > 1 {
			few = joinWhereSame(few, i)
		}
	}
	if loosely && len(few) > fewBoxes {
		few = []*box{whole}
	}
	if slices.ContainsFunc(few, func(b *box) bool { return !usable(b.node(false)) }) {
		return joinWhereSame(boxes, 0)
	}
	return few
}

// numberRange returns the least and greatest of values, if each is a number as a catalog spells it.
func numberRange(values []string) (least, greatest int64, ok bool) {
	var numbers []int64
	for _, value := range values {
		n, err := strconv.ParseInt(value, 10, 64)
		if err != nil || n < 0 || strconv.FormatInt(n, 10) != value {
			return 0, 0, false
		}
		numbers = append(numbers, n)
	}
	return slices.Min(numbers), slices.Max(numbers), true
}

// node returns the box's entry, with a parameter for each leaf that varied. With ranges, numbers become an int.
func (b *box) node(ranges bool) *yaml.Node {
	entry, params := clone(b.entry), mapping()
	var taken []string
	leaves := leavesOf(entry)
	for i, l := range leaves {
		middle := escape(b.values[i][0])
		if len(b.values[i]) > 1 {
			p := catalog.Param{Type: catalog.Choice, Choices: b.values[i]}
			least, greatest, isNumber := numberRange(b.values[i])
			if isNumber && ranges {
				p = catalog.Param{Type: catalog.Int, Min: least, Max: &greatest}
			}
			name := unique(paramName(&leaves[i], &leaves[max(i-1, 0)], isNumber), "", taken)
			declared := nodeOf(p)
			declared.Style = yaml.FlowStyle
			taken, middle, params.Content = append(taken, name), "{"+name+"}", append(params.Content, text(name), declared)
		}
		if l.node.Tag == "!!str" {
			setText(l.node, l.prefix+middle+l.suffix)
		}
	}
	if len(taken) > 0 {
		entry.Content = append(entry.Content, text("params"), params)
	}
	return entry
}

// words returns an entry's command line.
func words(entry *yaml.Node) (list []string) {
	for _, word := range cmp.Or(child(entry, "argv"), child(entry, "args"), new(yaml.Node)).Content {
		list = append(list, word.Value)
	}
	return list
}

// mayOverlap reports whether one call could fit both entries. The gateway denies such a call.
func mayOverlap(a, b *yaml.Node) bool {
	differ := func(x, y string) bool { return x != y && !strings.Contains(x+y, "{") }
	if x, y := child(a, "image"), child(b, "image"); x != nil && y != nil && differ(x.Value, y.Value) {
		return false
	}
	return slices.EqualFunc(words(a), words(b), func(x, y string) bool { return !differ(x, y) })
}
