package learn_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/app/learn"
	"github.com/capdock/capdock/internal/testing/heaptest"
	"github.com/capdock/capdock/primitives/primitivestest"
)

func TestWordsThatVariedBecomeParameters(t *testing.T) {
	s := newSchool(t)
	run := []request{
		exec("bench", "--site", "crm", "migrate"), exec("bench", "--site", "shop", "migrate"),
		exec("tail", "--lines=10", "log"), exec("tail", "--lines=50", "log"),
		exec("git", "status"), exec("git", "push"), exec("cp", "/a", "/b"), exec("cp", "/c", "/d"),
	}
	s.learn(run...)
	for _, want := range []string{"bench.migrate:", "site: {type: choice, choices: [crm, shop]}", "lines: {type: int, min: 10, max: 50}", "git.status:", "git.push:"} {
		assert.Contains(t, s.draft(), want)
	}
	assert.Empty(t, s.report.Findings)
	s.allows(append(run, exec("tail", "--lines=20", "log"))...)
	s.denies(exec("bench", "--site", "blog", "migrate"), exec("tail", "--lines=51", "log"), exec("cp", "/a", "/d"), execIn("db", "", "git", "status"))
}

func TestAnyTextStaysText(t *testing.T) {
	s := newSchool(t)
	var run []request
	for i, word := range []string{"{arg}", "{{x}}", "${HOME}", "${arg}", "{}", "", "010", "no", "a\n# b: c", "\u00a0", "\u2028x: 1", "\x1b[2J", "é 日本", "*", "- x", "'\""} {
		run = append(run, exec(fmt.Sprint("p", i), word, "/one"), exec(fmt.Sprint("p", i), word, "/two"), exec("echo", word))
		s.learn(create("", `, "Cmd": `+quoted("run", word)+`, "HostConfig": {"Privileged": true}`))
	}
	s.learn(run...)
	s.allows(run...)
	assert.NotContains(t, s.live(), "privileged")
	assert.NotContains(t, s.draft()+fmt.Sprint(s.report), "\x1b")
}

func TestBuiltCodeStaysConstantAndGetsAdvice(t *testing.T) {
	s := newSchool(t)
	run := []request{
		exec("bash", "-c", "bench --site crm migrate"), exec("bash", "-c", "bench --site shop migrate"),
		exec("sh", "-c", "true"), exec("sh", "-c", "ls"), exec("env", "python3", "-c", "print(1)"), exec("env", "python3", "-c", "print(2)"),
		exec("python3", "a.py"), exec("python3", "b.py"), exec("psql", "-c", "select 1"), exec("psql", "-c", "select 2"),
		create("a", `, "Cmd": ["sh", "-c", "ls"]`), create("b", `, "Cmd": ["sh", "-c", "id"]`), create("c", `, "Cmd": ["-c", "ls"]`), create("d", `, "Cmd": ["-c", "id"]`),
	}
	s.learn(run...)
	assert.NotContains(t, s.draft(), "params")
	assert.Contains(t, s.told(learn.Dangerous), `[bash, -c, 'bench --site "$1" migrate', _, crm]`)
	s.allows(run...)

	s.learn(exec("sh", "-c", "echo 'crm' > /data/crm/name"), exec("sh", "-c", "echo 'shop' > /data/shop/name"))
	assert.Contains(t, s.told(learn.Dangerous), `> /data/"$1"/name', _, crm]`)

	s = newSchool(t)
	s.learn(exec("bash", "-c", `bench --site "$1" migrate`, "_", "crm"), exec("bash", "-c", `bench --site "$1" migrate`, "_", "shop"))
	assert.Contains(t, s.draft(), "choices: [crm, shop]")
	assert.Empty(t, s.report.Findings, "the advice was followed")
}

func TestNoPasswordIsWritten(t *testing.T) {
	const plain, random = "marker-hunter2", "Zk4mQp9xLr2v"
	for name, run := range map[string][]request{
		"variable, then argv":    {execIn("web", `, "Env": ["DB_PASSWORD=`+plain+`"]`, "setup"), exec("login", plain)},
		"argv, then variable":    {exec("login", "as:"+plain), create("a", `, "Env": ["API_TOKEN=`+plain+`"]`)},
		"any variable":           {execIn("web", `, "Env": ["X=`+plain+`"]`, "login", plain)},
		"kept variable":          {execIn("web", `, "Env": ["KEPT=postgres://u:`+plain+`@db"]`, "setup")},
		"kept, then a password":  {execIn("web", `, "Env": ["KEPT=`+plain+`"]`, "a"), execIn("web", `, "Env": ["PGPASSWORD=`+plain+`"]`, "b")},
		"option":                 {exec("bench", "--admin-password", plain), exec("login", plain)},
		"setting":                {exec("config", "set", "db_password", plain)},
		"subcommand":             {exec("bench", "set-admin-password", plain)},
		"last argument":          {exec("htpasswd", "-b", "/etc/users", "bob", plain), exec("sh", "-c", "echo requirepass "+plain)},
		"short and mixed":        {exec("adduser", "bob", "Winter2024")},
		"attached":               {exec("bench", "--db-password="+plain)},
		"short option":           {exec("mysql", "-uroot", "-p"+plain), exec("redis-cli", "-a", plain), exec("curl", "-u", "me:"+plain)},
		"code":                   {exec("sh", "-c", "mysql -p"+plain+" a"), exec("sh", "-c", "X_SECRET='"+plain+"' run"), exec("sh", "-c", "run --token "+plain)},
		"query":                  {exec("mysql", "-e", "CREATE USER a IDENTIFIED BY '"+plain+"'")},
		"URL":                    {exec("git", "clone", "https://me:"+plain+"@example.com/a")},
		"random":                 {exec("login", random), exec("sh", "-c", "login "+random)},
		"create":                 {create("a", `, "Entrypoint": ["db", "--password"], "Cmd": ["`+plain+`"], "Labels": {"note": "`+plain+`"}`)},
		"health check":           {create("a", `, "Healthcheck": {"Test": ["CMD-SHELL", "mysqladmin ping -p`+plain+`"]}`)},
		"refused call":           {execIn("web", `, "Tty": true, "Env": ["PASSWORD=`+plain+`"]`, "sh"), exec("login", plain), get("/" + plain)},
		"the program's variable": {exec("login", "from-its-own-"+"environment")},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSchool(t)
			s.options.KeepEnv, s.options.Environ = []string{"KEPT", "DB_PASSWORD"}, []string{"VAULT_TOKEN=own-environment"}
			s.learn(append(run, exec("df", "-k"))...)
			for _, password := range []string{plain, random, "own-environment", "Winter2024"} {
				assert.NotContains(t, s.draft()+fmt.Sprint(s.report), password)
			}
			s.allows(exec("df", "-k"))
		})
	}
}

func TestNoPasswordIsWrittenOnceThereAreTooManyToRemember(t *testing.T) {
	s := newSchool(t)
	s.options.Environ = []string{"VAULT_TOKEN=own-environment"}
	var variables []string
	for i := range 1025 {
		variables = append(variables, fmt.Sprintf("V%d=value-%04[1]d", i))
	}
	s.learn(exec("df"), execIn("web", `, "Env": `+quoted(variables...), "work"), exec("login", "own-environment"), exec("login", "value-0000"))
	assert.NotContains(t, s.draft()+fmt.Sprint(s.report), "own-environment")
	assert.NotContains(t, s.draft()+fmt.Sprint(s.report), "value-0000")
	assert.Contains(t, s.told(learn.Dangerous), "lacks the execs and creates")
	s.allows(exec("df"))
}

func TestOrdinaryWordsAreNotTakenForPasswords(t *testing.T) {
	s := newSchool(t)
	run := []request{
		exec("mkdir", "-p", "/srv/Site2027Backup"), exec("cat", "/etc/passwd"), exec("login", "--password-stdin", "me"), exec("sort", "--key", "2"),
		exec("sh", "-c", `mysql --password="$DB_PASSWORD" shop`), exec("date", "-d", "2027-01-04T10:00:00Z"), exec("pytest", "tests/test_token.py"),
		exec("git", "checkout", strings.Repeat("3cfc8478d0", 4)), exec("go", "test", "-run", "TestHTTP2"), exec("grep", "token", "log"),
	}
	s.learn(run...)
	s.allows(run...)
}

func TestAPasswordInAVariableComesFromTheCaller(t *testing.T) {
	s := newSchool(t)
	s.learn(execIn("web", `, "Env": ["ADMIN_PASSWORD=first-password"]`, "setup"), execIn("web", `, "Env": ["ADMIN_PASSWORD=short"]`, "setup"))
	assert.Contains(t, s.told(learn.ToChange), "at least 12 characters")
	s.allows(execIn("web", `, "Env": ["ADMIN_PASSWORD=another-password"]`, "setup"))
}

func TestOtherVariablesAreWrittenOnlyIfAskedFor(t *testing.T) {
	s := newSchool(t)
	run := []request{execIn("web", `, "Env": ["MODE=fast"]`, "work"), create("a", `, "Env": ["MODE=fast"]`)}
	s.learn(run...)
	assert.NotContains(t, s.draft(), "fast")
	assert.Contains(t, s.told(learn.ToChange), "--keep-env MODE")
	s.denies(run...)

	s.options.KeepEnv = []string{"MODE"}
	s.learn(run...)
	assert.Equal(t, 2, strings.Count(s.draft(), "env: {MODE: fast}"))
	assert.NotContains(t, s.draft(), "-2:")
	assert.NotContains(t, s.draft(), "also sets")
	s.allows(run...)
	s.denies(execIn("web", `, "Env": ["MODE=slow"]`, "work"))

	s.options.KeepEnv = nil
	s.learn(run...)
	assert.Empty(t, s.report.Findings)
}

func TestAProfileSaysEachLoosening(t *testing.T) {
	s := newSchool(t)
	s.engine.AddImage(primitivestest.Image{Name: "tight:1", User: "1001"})
	run := []request{create("loose", ""), {http.MethodPost, "/containers/create?name=tight", `{"Image": "tight:1", "HostConfig": {"ReadonlyRootfs": true,
		"NetworkMode": "none", "CapDrop": ["ALL"], "SecurityOpt": ["no-new-privileges"], "Memory": 67108864, "NanoCpus": 500000000, "PidsLimit": 32}}`}}
	s.learn(run...)
	for _, want := range []string{"user: root #", "writable_root: true #", "networks: [bridge] #", "new_privileges: true #", "capabilities: [AUDIT_WRITE"} {
		assert.Equal(t, 1, strings.Count(s.draft(), want), want)
	}
	assert.Contains(t, s.draft(), "  tight:\n    image: tight:1\n    user: \"1001\" # review: this is now its group too; Docker took the image's group for that user, or 0\n    memory: 64m\n    cpus: \"0.5\"\n    pids: \"32\"\n\n")
	s.allows(run...)
}

func TestSharedThingsThatVariedAreSigned(t *testing.T) {
	s := newSchool(t)
	db := func(name, port string) request {
		return create(name, `, "HostConfig": {"Binds": ["`+name+`-data:/data", "/srv/conf:/conf:ro"], "RestartPolicy": {"Name": "on-failure", "MaximumRetryCount": 3},
			"PortBindings": {"3306/tcp": [{"HostPort": "`+port+`"}]}}`)
	}
	run := []request{db("one", "13001"), db("one", "13003"), db("two", "13001"), db("two", "13003")}
	s.learn(run...)
	assert.Contains(t, s.draft(), `"0.0.0.0:{port}:3306"`)
	s.allows(run...)
	s.denies(db("one", "13002"), db("three", "13001"))
}

func TestMadeContainersAreCoveredAndNoOthers(t *testing.T) {
	job := func(name string) []request {
		remove := request{http.MethodDelete, "/containers/" + name + "?force=1", ""}
		return []request{remove, create(name, ""), post("/containers/" + name + "/start"), remove, get("/containers/" + name + "/json")}
	}
	for name, c := range map[string]struct{ seen, next []string }{
		"generated": {[]string{"job-3fa2b1"}, []string{"job-77aa00", "job-deadbeef"}},
		"uuid":      {[]string{"job-1b9d6bcd-bbfd-4b2d-9b5d-ab8dfbbd4bed"}, []string{"job-6ec0bd7f-11c0-43da-975e-2a8ad9ebae0b"}},
		"numbered":  {[]string{"job-1", "job-2"}, []string{"job-1", "job-3"}},
		"chosen":    {[]string{"job-main", "job-redis7"}, []string{"job-main"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSchool(t)
			var run []request
			for _, name := range c.seen {
				run = append(run, job(name)...)
			}
			s.learn(run...)
			assert.Equal(t, name != "chosen", strings.Contains(s.draft(), "job-*"), s.draft())
			for _, next := range c.next {
				s.allows(job(next)[1:]...)
			}
			s.allows(job(c.next[0])...)
			s.denies(job("job-9999")[0], job("db")[0], create("other", ""))
		})
	}
}

func TestAContainerWithNoNameGetsOneThatFits(t *testing.T) {
	s := newSchool(t)
	s.learn(create("", ""))
	s.allows(create("", ""))
	s.denies(create("other", ""))
}

func TestAListShowsWhatItActedOnOrElseWhatItAskedFor(t *testing.T) {
	list, blue := get("/containers/json"), get(`/containers/json?filters={"label":["team=blue"],"status":["running"]}`)
	for _, c := range []struct {
		run   []request
		shown int
	}{{[]request{list}, 5}, {[]request{blue}, 1}, {[]request{blue, list}, 5}, {[]request{list, post("/containers/db/restart")}, 1}} {
		s := newSchool(t)
		cache, _ := s.engine.Container("cache")
		s.learn(append(c.run, get("/containers/"+cache.ID+"/json"))...)
		assert.Equal(t, c.shown, strings.Count(s.try(list)[0].Body.String(), `"Names"`), s.draft())
	}
}

func TestAKillIsHeldToItsSignals(t *testing.T) {
	s := newSchool(t)
	hup, usr1 := post("/containers/web/kill?signal=SIGHUP"), post("/containers/web/kill?signal=10")
	s.learn(hup)
	s.allows(hup)
	s.denies(usr1, post("/containers/web/kill"))
	s.learn(usr1)
	s.allows(hup, usr1)
	s.denies(post("/containers/web/kill"))
}

func TestWhatNeedsAHazardIsOnlyAComment(t *testing.T) {
	s := newSchool(t)
	run := []request{create("agent", `, "HostConfig": {"Binds": ["/var/run/docker.sock:/sock"]}`), execIn("monitor", "", "uptime")}
	s.learn(append(run, post("/containers/monitor/restart"))...)
	assert.Contains(t, s.told(learn.Dangerous), "engine-socket")
	assert.Contains(t, s.told(learn.Dangerous), "privileged")
	assert.Equal(t, learn.Dangerous, s.report.Findings[0].Kind)
	assert.NotContains(t, s.live(), "hazards")
	s.denies(run...)
	s.allows(post("/containers/monitor/restart"))

	s.learn(run...)
	assert.False(t, s.report.Changed, s.draft())

	_, rest, _ := strings.Cut(s.draft(), "\n\n")
	var uncommented []string
	for line := range strings.Lines(rest) {
		if indent, code, found := strings.Cut(line, "# "); found && strings.TrimSpace(indent) == "" {
			line = indent + code
		}
		uncommented = append(uncommented, line)
	}
	require.NoError(t, os.WriteFile(s.path(), []byte(strings.Join(uncommented, "")), 0o600))
	s.allows(run...)
}

func TestTheReportListsWhatHasNoEquivalent(t *testing.T) {
	s := newSchool(t)
	s.learn(
		post("/build"), get("/containers/web/top"), execIn("web", `, "Tty": true`, "sh"), get("/containers/json?size=1"),
		create("a", `, "HostConfig": {"Dns": ["10.0.0.1"]}`), create("b", `, "HostConfig": {"Tmpfs": {"/run": "size=1m"}}`), post("/images/create?fromImage=other&tag=1"),
	)
	for _, want := range []string{"POST /build: a build runs", "/top: it would show", "no terminals", "size:", "HostConfig.Dns", "tmpfs", `the pull of "other:1"`} {
		assert.Contains(t, s.told(learn.NoEquivalent), want)
	}
}

func TestTheReportGivesABrokenRuleWithoutTheEntryThatItWasTriedOn(t *testing.T) {
	s := newSchool(t)
	s.learn(execIn("web", `, "Env": ["ADMIN_PASSWORD=abc"]`, "setup"), execIn("web", `, "WorkingDir": "relative"`, "pwd"))
	assert.Contains(t, s.told(learn.ToChange), `in "ADMIN_PASSWORD": it stands in a variable`)
	assert.Contains(t, s.told(learn.NoEquivalent), `the exec of "pwd": "relative" must be an absolute path`)
}

func TestTheReportSaysWhenACallFitsTwoEntries(t *testing.T) {
	s := newSchool(t)
	s.learn(exec("id"), execIn("web", `, "User": "root"`, "id"))
	assert.Contains(t, s.told(learn.ToChange), "fits both id and id-2")
}

func TestTheReportSaysWhenAValueLooksGenerated(t *testing.T) {
	s := newSchool(t)
	s.learn(exec("touch", "/tmp/backup-20270104-101500.tar"), create("a", `, "Labels": {"job": "2d3ed015"}`), exec("head", "-c", "100000000"))
	assert.Len(t, s.report.Findings, 2)
	assert.Contains(t, s.told(learn.ToChange), `"2d3ed015" looks generated`)
}

func TestADenialNamesTheGrantForThatContainer(t *testing.T) {
	s := newSchool(t)
	s.learn(post("/containers/db/start"), post("/containers/web/restart"))
	assert.Contains(t, s.try(post("/containers/web/stop"))[0].Body.String(), "grant 2 allows only the verbs restart")
}

func TestAProgramThatDoesNothingGetsADraftThatAllowsNothing(t *testing.T) {
	s := newSchool(t)
	s.learn(get("/_ping"), get("/version"))
	s.allows(get("/version"))
	s.denies(get("/containers/json"), get("/containers/web/json"))
	s.learn(exec("df"))
	assert.NotContains(t, s.draft(), "nothing-learned")
}

func TestASecondRunWidensAndKeepsEdits(t *testing.T) {
	for name, save := range map[string]func(string) string{
		"clean": func(text string) string { return text },
		"CRLF":  func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") },
		"BOM":   func(text string) string { return "\ufeff" + text + "\n\n" },
	} {
		t.Run(name, func(t *testing.T) {
			s := newSchool(t)
			first := []request{exec("bench", "--site", "crm", "migrate"), exec("bench", "--site", "shop", "migrate"), exec("sleep", "5"), create("a", "")}
			s.learn(first...)
			s.edit("bench.migrate", "site.migrate")
			s.edit("  sleep:\n", "  # Ours.\n  sleep:\n    timeout: 1m\n")
			s.edit("    user: root # review: remove it, and it runs as 1000\n", "")
			s.edit("gateway:", "audit: audit.jsonl # kept\n\ngateway:")
			edited := s.draft()
			require.NoError(t, os.WriteFile(s.path(), []byte(save(edited)), 0o600))
			s.learn(first...)
			assert.Equal(t, save(edited), s.draft())

			second := []request{exec("bench", "--site", "blog", "migrate"), exec("sleep", "1"), exec("sleep", "9"), post("/containers/web/stop"), post("/containers/web/start"), execIn("db", "", "sleep", "5")}
			s.learn(second...)
			for _, want := range []string{"choices: [crm, shop, blog]", "# Ours.\n  sleep:\n    timeout: 1m", "audit: audit.jsonl # kept", "# A draft by capdock learn."} {
				assert.Equal(t, 1, strings.Count(s.draft(), want), "%s in\n%s", want, s.draft())
			}
			assert.NotContains(t, s.draft(), "bench.migrate")
			assert.NotContains(t, s.draft(), "user: root")
			s.allows(append(first, second...)...)
			s.denies(exec("sleep", "6"), post("/containers/db/stop"))
		})
	}
}

func TestASecondRunKeepsAMergeKeyAsItIsWritten(t *testing.T) {
	s := newSchool(t)
	s.learn(exec("df"))
	s.edit("  df:\n", "  du: &usual {argv: [du], effect: read}\n  df:\n    <<: *usual\n")
	s.learn(exec("id"))
	assert.Contains(t, s.draft(), "\n    <<: *usual\n")
	s.allows(exec("df"), exec("id"))
}

func TestADraftThatBreaksMeanwhileIsLeftAlone(t *testing.T) {
	s := newSchool(t)
	s.watch(func(send func(request) string) {
		send(exec("df"))
		s.edit("gateway:", "gateway: [")
	})
	assert.Contains(t, s.draft(), "gateway: [")
	written, err := os.ReadFile(s.report.Draft)
	require.NoError(t, err)
	assert.Contains(t, string(written), "argv: [df]")

	_, err = learn.Watch(nil, s.options)
	assert.ErrorContains(t, err, "not valid YAML")
}

func TestADraftWithNoPlaceForWhatIsLearnedIsLeftAlone(t *testing.T) {
	const allow = "allow: [{containers: [db], verbs: [list]}]"
	for says, rest := range map[string]string{
		"it needs one gateway entry":     "gateway: {a: {socket: a.sock, " + allow + "}, b: {socket: b.sock, " + allow + "}}\n",
		"its catalog is in another file": "catalog: catalog.yaml\ngateway: {app: {socket: a.sock, " + allow + "}}\n",
	} {
		t.Run(says, func(t *testing.T) {
			s := newSchool(t)
			require.NoError(t, os.WriteFile(filepath.Join(s.options.Dir, "catalog.yaml"), []byte("commands: {id: {argv: [id], effect: read}}\n"), 0o600))
			s.watch(func(send func(request) string) {
				send(exec("df"))
				require.NoError(t, os.WriteFile(s.path(), []byte(s.options.Head+rest), 0o600))
			})
			assert.Contains(t, s.told(learn.ToChange), says)
			assert.Equal(t, s.options.Head+rest, s.draft())
		})
	}
}

func TestOfSeveralEntriesTheOneAtTheDraftsSocketIsWidened(t *testing.T) {
	s := newSchool(t)
	s.learn(exec("id"))
	s.edit("gateway:\n", "gateway:\n  another: {socket: another.sock, allow: [{containers: [db], verbs: [list]}]}\n")
	s.learn(exec("df"))
	s.allows(exec("id"), exec("df"))
}

func TestMemoryIsBounded(t *testing.T) {
	s := newSchool(t)
	padding := strings.Repeat("/", 400)
	s.engine.SetReachable(false) // or it would keep the requests
	s.watch(func(send func(request) string) {
		round := func(from int) int {
			for i := from; i < from+2100; i++ {
				password := max(i, 2048) // one at first, so that the calls reach their limit before the passwords do
				send(execIn("absent", fmt.Sprintf(`, "Env": ["PASSWORD=%dx%s"]`, password, padding), "echo", fmt.Sprint(i, padding)))
			}
			return heaptest.Live()
		}
		round(0)
		full := round(2100)
		assert.Less(t, round(4200)-full, 512<<10, "over 2 MiB more was sent")
	})
	assert.Contains(t, s.told(learn.ToChange), "more different calls than can be kept")
}
