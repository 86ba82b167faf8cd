package learn

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/capdock/capdock/internal/names"
)

// maxSlug keeps a name short enough to read.
const maxSlug = 32

var (
	notInSlug   = regexp.MustCompile(`[^a-z0-9]+`)
	plainWord   = regexp.MustCompile(`^[a-z][a-z_:-]*$`)
	runsScripts = regexp.MustCompile(`(sh|python|node|ruby|perl|php)[0-9.]*$`)
	scriptFile  = regexp.MustCompile(`\.(py|sh|js|mjs|rb|pl|php)$`)
)

func slug(text string) string {
	text = notInSlug.ReplaceAllString(strings.ToLower(text), "-")
	return strings.Trim(text[:min(len(text), maxSlug)], "-")
}

// NameOf returns a name for what a command line runs: its script, or else its program.
func NameOf(argv []string) string {
	name, _ := programOf(argv)
	return name
}

func programOf(argv []string) (name string, rest []string) {
	if len(argv) > 1 && runsScripts.MatchString(argv[0]) && scriptFile.MatchString(argv[1]) && !strings.Contains(argv[1], " ") {
		argv = argv[1:]
	}
	if len(argv) == 0 {
		return "program", nil
	}
	return cmp.Or(slug(scriptFile.ReplaceAllString(path.Base(argv[0]), "")), "program"), argv[1:]
}

// commandName joins the program and the first word that says what it does, as in bench.migrate. Of a shell, it names
// what the code runs.
func commandName(argv []string) string {
	if len(argv) > 2 && strings.HasSuffix(argv[0], "sh") && strings.HasPrefix(argv[1], "-") && strings.HasSuffix(argv[1], "c") {
		step, _, _ := strings.Cut(argv[2], ";")
		steps := strings.Split(step, "&&") // what comes first is usually a cd
		if code := strings.Fields(steps[len(steps)-1]); len(code) > 0 && code[0] != withheld {
			argv = code
		}
	}
	name, rest := programOf(argv)
	return dotted(name, firstPlain(rest))
}

// profileName is the image's name, and the first word that says what it runs.
func profileName(image string, argv []string) string {
	if len(argv) == 0 || strings.HasPrefix(argv[0], "-") {
		return imageName(image)
	}
	name := commandName(argv)
	return dotted(imageName(image), name[strings.LastIndex(name, ".")+1:])
}

func dotted(first, second string) string { return strings.TrimSuffix(first+"."+slug(second), ".") }

// firstPlain passes over what may be an option's value.
func firstPlain(words []string) string {
	for i, word := range words {
		if plainWord.MatchString(word) && (i == 0 || !strings.HasPrefix(words[i-1], "--") || strings.Contains(words[i-1], "=")) {
			return word
		}
	}
	return ""
}

func imageName(image string) string {
	name, _, _ := strings.Cut(image, "@")
	name, _, _ = strings.Cut(path.Base(name), ":")
	if name == "sha256" || names.IsID(name) {
		return "container"
	}
	return cmp.Or(slug(name), "container")
}

// paramName names a leaf after its option, variable, label or key.
func paramName(l, before *leaf, isNumber bool) string {
	name := l.path[0]
	switch key := l.path[len(l.path)-1]; {
	case name == "env", name == "labels":
		name = key[strings.LastIndex(key, ".")+1:]
	case !l.isWord():
		name = strings.TrimSuffix(strings.Replace(name, "cpus", "cpuss", 1), "s")
	case l.prefix != "":
		name = l.prefix
	case before.isWord() && strings.HasPrefix(before.value, "--"):
		name = before.value
	case isNumber:
		name = "number"
	case strings.Contains(l.value, "/"):
		name = "path"
	default:
		name = "arg"
	}
	return cmp.Or(strings.TrimLeft(strings.ReplaceAll(slug(name), "-", "_"), "0123456789_"), "value")
}

// unique numbers a name that is taken.
func unique(name, separator string, taken []string) string {
	for i, try := 2, name; ; i++ {
		if !slices.Contains(taken, try) {
			return try
		}
		try = name + separator + strconv.Itoa(i)
	}
}
