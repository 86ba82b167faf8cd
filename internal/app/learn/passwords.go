package learn

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/capdock/capdock/capability"
	"github.com/capdock/capdock/internal/bound"
	"github.com/capdock/capdock/primitives/catalog"
)

const (
	// withheld stands where a password was.
	withheld = "<withheld>"

	// minInside is the shortest password that is looked for inside longer words. A shorter one would be found by chance.
	minInside = 8

	// maxPasswords and maxPasswordBytes bound those that are remembered, for a program that keeps making new ones.
	maxPasswords, maxPasswordBytes = 1024, 1 << 20

	secretWord = `(pass(word|wd|phrase)|secret|token|credentials?|api[-_]?key|(access|private|signing|encryption|license|master)[-_]?key)`
)

var (
	passwordName = regexp.MustCompile(`(?i)` + secretWord + `(s?$|[-_.])|(^|[-_.])(pass|pw|auth|salt)($|[-_.])|\w[-_.](pwd|key)$|[a-z]pass$|cli_?auth$`)

	// These are named after a password, and hold none.
	besidePassword = regexp.MustCompile(`(?i)[-_.](file|path|dir|stdin|sock|url|method|type|enabled)$`)

	// assignment finds NAME=value, NAME: value and --name value, also in code and in JSON.
	assignment = regexp.MustCompile(`([\w.-]+)['"]?(?:=|:\s*)['"]?([^\s'";&|,}]+)|(--[\w-]+)\s+['"]?([^\s'";&|-][^\s'";&|]*)`)

	passwordInText = regexp.MustCompile(`://[^/\s:@]*:[^/\s@]+@` + // in a URL
		`|(?i:identified\s+(with\s+\S+\s+)?by|password(\s+|\()['"][^$]|chpasswd|\b(htpasswd|requirepass|masterauth)\s|\b(bearer|basic)\s+\S{8})` +
		`|\b(mysql|mariadb|mongo|sshpass)[\w-]*\b.*\s-p\s*['"]?[^\s'"$]|\bredis-cli\b.*\s-a\s|\bcurl\b.*\s(-u|--user)[\s=]` +
		`|\b(gh[pousr]_|glpat-|xox[abp]-|sk[-_]|AKIA|eyJ)[\w-]{16}|PRIVATE KEY-----`)

	// hexKey also matches a commit's hash.
	hexKey = regexp.MustCompile(`(^|[^:\w/])[0-9a-f]{32,}\b`)

	// setsPassword matches the programs and subcommands whose last argument is one.
	setsPassword = regexp.MustCompile(`(^|/)htpasswd$|^add_user$|^(set|change|reset|update)[\w-]*pass(word|wd)$`)

	// passwordOptions holds, for some programs, the short option that takes a password.
	passwordOptions = map[*regexp.Regexp]*regexp.Regexp{
		regexp.MustCompile(`(^|/)(mysql|mariadb|mongo|sshpass)[\w-]*$`): regexp.MustCompile(`^-p`),
		regexp.MustCompile(`(^|/)(redis|valkey)-cli$`):                  regexp.MustCompile(`^-a`),
		regexp.MustCompile(`(^|/)curl$`):                                regexp.MustCompile(`^(-u|--user(=|$))`),
	}

	randomRun = regexp.MustCompile(`[\w+!@#%^*-]{8,}`)
)

func namedLikePassword(name string) bool {
	return passwordName.MatchString(name) && !besidePassword.MatchString(name)
}

// passwords are the values that must not be written. They stay in memory.
type passwords struct {
	own    []string // those of the program's environment, which are never forgotten
	values []string // the oldest first
	bytes  int
	forgot bool
}

func (p *passwords) add(value string) {
	if value != "" && value != withheld && !slices.Contains(p.values, value) {
		p.values, p.bytes = append(p.values, strings.Clone(value)), p.bytes+len(value)
	}
}

func (p *passwords) addEnviron(environ []string) {
	for _, pair := range environ {
		if name, value, _ := strings.Cut(pair, "="); namedLikePassword(name) && couldBePassword(value) {
			p.own = append(p.own, value)
		}
	}
}

func (p *passwords) crowded() bool { return len(p.values) > maxPasswords || p.bytes > maxPasswordBytes }

func (p *passwords) forgetOldest() {
	p.forgot = true
	for half := p.bytes / 2; p.bytes > half; p.values = p.values[1:] {
		p.bytes -= len(p.values[0])
		p.values[0] = ""
	}
}

// in reports whether text holds a password that was seen.
func (p *passwords) in(text string) bool {
	held := func(value string) bool {
		return len(value) >= minInside && strings.Contains(text, value) || len(value) > minInside/2 && text == value
	}
	return slices.ContainsFunc(p.own, held) || slices.ContainsFunc(p.values, held)
}

// couldBePassword rules out short words and paths.
func couldBePassword(value string) bool { return len(value) >= minInside && value[0] != '/' }

// looksRandom reports whether text has a run with digits and letters of both cases, as people's and programs' passwords do.
func looksRandom(text string) bool {
	return slices.ContainsFunc(randomRun.FindAllStringIndex(text, -1), func(at []int) bool {
		run, inPath := text[at[0]:at[1]], strings.HasPrefix(text, "/") && !strings.Contains(text[:at[0]], " ")
		return !inPath && !strings.HasPrefix(run, "Test") && strings.ContainsFunc(run, unicode.IsUpper) && strings.ContainsFunc(run, unicode.IsLower) && strings.ContainsFunc(run, unicode.IsDigit)
	})
}

// suspect reports whether text looks as if it holds a password, and remembers any that it can tell.
func (p *passwords) suspect(text string) (found bool) {
	for _, m := range assignment.FindAllStringSubmatch(text, -1) {
		// A reference to a variable is the remedy, and no password.
		if value := m[2] + m[4]; namedLikePassword(m[1]+m[3]) && value[0] != '$' {
			found = true
			p.add(value)
		}
	}
	// A bare word such as my-secret-1 says what it is.
	saysSo := !strings.ContainsAny(text, " /=") && text != "" && text[0] != '-' && len(text) >= minInside &&
		passwordName.MatchString(text) && strings.ContainsFunc(text, unicode.IsDigit)
	return found || saysSo || passwordInText.MatchString(text) || looksRandom(text)
}

// withholdWord keeps the name of an option, which helps a reader to find the call.
func withholdWord(word string) string {
	if option, _, attached := strings.Cut(word, "="); attached && strings.HasPrefix(option, "--") && namedLikePassword(option) {
		return option + "=" + withheld
	}
	return withheld
}

// announces reports whether a word, such as --password or db_password, says that the next is a password.
func announces(word, next string) bool {
	return namedLikePassword(word) && !strings.ContainsAny(word, "= /.") && !strings.HasPrefix(next, "--") && (word[0] == '-' || couldBePassword(next))
}

// takeFromArgv withholds each word that looks like a password, or stands where one does.
func (p *passwords) takeFromArgv(argv []string) {
	var option *regexp.Regexp
	expected, last := false, -1
	if slices.ContainsFunc(argv, setsPassword.MatchString) && !setsPassword.MatchString(argv[len(argv)-1]) {
		last = len(argv) - 1
	}
	hashes := slices.ContainsFunc(argv, func(word string) bool { return slices.Contains(strings.Fields(word), "git") })
	for i, word := range argv {
		short := option != nil && option.MatchString(word)
		bare := !strings.Contains(word, "=") && (len(word) == len("-p") || strings.HasPrefix(word, "--"))
		expected = expected || i == last && couldBePassword(word)
		if expected || short && !bare || p.suspect(word) || !hashes && hexKey.MatchString(word) {
			if argv[i] = withholdWord(word); expected {
				p.add(word)
			}
		}
		expected = bare && short || i+1 < len(argv) && announces(word, argv[i+1])
		for program, takes := range passwordOptions {
			if program.MatchString(word) {
				option = takes
			}
		}
	}
}

// takeFrom leaves in c only what may be written. A variable that is named like a password keeps its name.
func (p *passwords) takeFrom(c *call, keepEnv []string) (found []Finding) {
	var env []string
	c.unkept = set[string]{}
	for _, pair := range c.Env {
		name, value, valued := strings.Cut(pair, "=")
		switch {
		case !valued:
			found = append(found, Finding{NoEquivalent, "a variable that is given with no value"})
		case namedLikePassword(name):
			p.add(value)
			env = append(env, name+"="+withheld)
			if err := admitsSecret(name, value); err != nil {
				found = append(found, Finding{ToChange, fmt.Sprintf("The gateway will refuse the password that it passes in %s: %v.\n"+
					"Use one that fits. Or declare it as a secret with a reference, and have the program leave it out.", quote(name), err)})
			}
		case !slices.Contains(keepEnv, name):
			if c.unkept[name] = true; couldBePassword(value) {
				p.add(value)
			}
		case p.in(value) || passwordInText.MatchString(value):
			found = append(found, Finding{ToChange, fmt.Sprintf("The value of %s holds a password, so it was not kept. Pass that in a variable of its own.", quote(name))})
		default:
			env = append(env, pair)
		}
	}
	slices.Sort(env)
	c.Env = env
	words := slices.Concat(c.Entrypoint, c.Cmd)
	p.takeFromArgv(words)
	copy(c.Cmd, words[copy(c.Entrypoint, words):])
	p.takeFromArgv(c.HealthArgv)
	for name, value := range c.Labels {
		if namedLikePassword(name) || passwordInText.MatchString(value) {
			c.Labels[name] = withheld
		}
	}
	p.withholdFrom([]*call{c})
	return found
}

// withholdFrom withholds the passwords that were seen so far, in calls that may have come before them.
func (p *passwords) withholdFrom(calls []*call) {
	for _, c := range calls {
		for _, argv := range [][]string{c.Entrypoint, c.Cmd, c.HealthArgv} {
			for i, word := range argv {
				if p.in(word) {
					argv[i] = withholdWord(word)
				}
			}
		}
		for name, value := range c.Labels {
			if p.in(value) {
				c.Labels[name] = withheld
			}
		}
		c.Env = slices.DeleteFunc(c.Env, func(pair string) bool {
			name, value, _ := strings.Cut(pair, "=")
			return !namedLikePassword(name) && p.in(value)
		})
	}
}

// admitsSecret returns the rule that a value breaks as a secret from the caller. It never shows the value.
func admitsSecret(name, value string) error {
	c, err := catalog.New(catalog.Spec{Commands: map[string]catalog.Command{"c": {
		Argv: []string{"true"}, Effect: capability.Write, Secrets: map[string]catalog.Secret{name: {From: catalog.Caller}},
	}}})
	if err != nil {
		return nil //nolint:nilerr // the name is at fault, which the draft's own check says
	}
	command, err := bound.Of(c).Command("c", nil)
	if err == nil {
		err = command.CheckSecrets([]bound.Given{{Name: name, Value: []byte(value)}}, true)
	}
	return ruleOf(err)
}
