package main

import (
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/enforce"
	"github.com/capdock/capdock/internal/testing/realengine"
	"github.com/capdock/capdock/internal/testing/testdb"
	"github.com/capdock/capdock/primitives"
)

// deployed is one bench on a real node. Each method checks what a command did in it, or runs it again.
type deployed struct {
	*service
	realNode
	Bench
	worker    *Worker
	passwords Passwords
	log       string

	asDeploy, asOperator *primitives.Client
}

func TestCommands(t *testing.T) {
	t.Parallel()
	d := deployed{service: newService(t, testdb.SQLite(t)), realNode: newRealNode(t, "node-a"), passwords: NewPasswords()}
	d.worker, d.Bench = d.service.worker(t, d.node), newBench("node-a", d.machine.Image)
	d.Apps = []string{"erpnext", "crm"}
	token, err := d.issuer.Deploy(d.Bench)
	require.NoError(t, err)
	var log strings.Builder
	container, err := d.worker.Deploy(t.Context(), token, d.Bench, d.passwords, &log)
	require.NoError(t, err, &log)
	d.ID, d.log = container.ID, log.String()
	d.asDeploy, d.asOperator = client(t, d.worker, d.issuer.Deploy, d.Bench), client(t, d.worker, d.operator, d.Bench)

	t.Run("vpn.up, vpn.down", d.testVPN)
	t.Run("site.setup", d.testSetup)
	t.Run("site.exists", d.testExists)
	t.Run("user.provision", d.testProvision)
	t.Run("user.set-password", d.testPassword)
	t.Run("files", d.testFiles)
	t.Run("ide.own-config", d.testOwnConfig)
	t.Run("web.start", d.testWeb)
	t.Run("db.backup, db.restore", d.testBackup)
	t.Run("db.prune", d.testPrune)
	t.Run("db.create-user, db.drop", d.testDatabase)
}

func (d deployed) testVPN(t *testing.T) {
	interfaces := func() string { return d.run(t, d.ID, `["ls", "/sys/class/net"]`) }
	require.Contains(t, interfaces(), "wg0")
	for _, code := range []int{0, 1} {
		out, err := d.asDeploy.Exec(t.Context(), d.ID, "vpn.down", nil)
		require.NoError(t, err)
		assert.Equal(t, code, out.ExitCode)
		assert.NotContains(t, interfaces(), "wg0")
	}
}

func (d deployed) testSetup(t *testing.T) {
	settings := func(apps string) string { return apps + "\n" + d.passwords.Admin + "\n" + d.passwords.Database + "\n" }
	assert.Equal(t, settings("erpnext,crm"), d.text(t, d.ID, "/sites/"+d.Site+"/settings"))
	assert.Contains(t, d.log, "has the password [redacted]")

	// The installer goes on only once its first lines have been seen.
	ctx, args := t.Context(), primitives.Args{"site": "second.example.com", "apps": []string{"slow", "verbose", "missing"}}
	admin, database := secret("ADMIN_PASSWORD", d.passwords.Admin), secret("DB_PASSWORD", d.passwords.Database)
	var seen sync.Once
	live := writerFunc(func(p []byte) {
		if strings.Contains(string(p), "slow") {
			seen.Do(func() { d.run(t, d.ID, `["touch", "/tmp/go-on"]`) })
		}
	})
	out, err := d.asOperator.Exec(ctx, d.ID, "site.setup", args, admin, database, primitives.Stdout(live))
	require.ErrorContains(t, err, "exited with code 1")
	assert.Positive(t, out.StdoutGap.Dropped)
	assert.True(t, strings.HasSuffix(string(out.Stdout), "there is no app missing\n"), "the error at its end is kept")

	args["apps"] = []string{}
	require.NoError(t, errorOf(d.asOperator.Exec(ctx, d.ID, "site.setup", args, admin, database)))
	assert.Equal(t, settings(""), d.text(t, d.ID, "/sites/second.example.com/settings"))
}

func (d deployed) testExists(t *testing.T) {
	args := primitives.Args{"site": d.Site}
	out, err := d.asDeploy.Exec(t.Context(), d.ID, "site.exists", args)
	require.NoError(t, err)
	assert.Equal(t, 0, out.ExitCode)
	d.run(t, d.ID, `["mv", "/sites/crm.example.com", "/sites/moved"]`)
	out, err = d.asDeploy.Exec(t.Context(), d.ID, "site.exists", args)
	require.NoError(t, err)
	assert.Equal(t, 1, out.ExitCode)
}

func (d deployed) testProvision(t *testing.T) {
	o := d.Owner
	want := fmt.Sprintf("%s\n%s\n%s\n", o.Email, title, o.Address)
	require.Equal(t, want, d.text(t, d.ID, "/home/sales/www/index.html"))

	other := d.Bench
	other.Owner.Title = "Another title"
	accounts := d.text(t, d.ID, "/etc/passwd")
	_, err := client(t, d.worker, d.issuer.Deploy, other).Exec(t.Context(), d.ID, "user.provision",
		primitives.Args{"account": o.Account, "email": o.Email, "title": title, "address": o.Address})
	requireDenied(t, enforce.CodeArgument, err)
	assert.ErrorContains(t, err, "title")
	assert.Equal(t, accounts, d.text(t, d.ID, "/etc/passwd"))
}

func (d deployed) testPassword(t *testing.T) {
	assert.Equal(t, "sales:"+d.passwords.Account+"\n", d.text(t, d.ID, "/etc/shadow"))
	published := d.log + fmt.Sprint(d.Events(t, d.ID), d.Events(t, databaseServer))
	require.Contains(t, published, "exec_start")
	for _, secret := range []string{d.passwords.Account, d.passwords.Admin, d.passwords.Database, d.passwords.VPN, d.node.RootPassword} {
		assert.NotContains(t, published, secret)
	}
}

func (d deployed) testFiles(t *testing.T) {
	assert.JSONEq(t, `{"db_host": "benchpress-db", "db_name": "`+d.Database+`"}`, d.text(t, d.ID, "/sites/common_site_config.json"))
	home, _ := d.file(t, d.ID, "/home/sales")
	require.NotZero(t, home.Uid)
	for path, want := range map[string]struct {
		uid    int
		secret string
	}{"/etc/wireguard/wg0.conf": {0, d.passwords.VPN}, "/home/sales/.config/code-server/config.yaml": {home.Uid, d.passwords.Account}} {
		header, text := d.file(t, d.ID, path)
		require.NotNil(t, header, path)
		assert.EqualValues(t, 0o600, header.FileInfo().Mode(), path)
		assert.Equal(t, want.uid, header.Uid, path)
		assert.Contains(t, text, want.secret)
	}
	_, err := d.asDeploy.WriteFile(t.Context(), d.ID, "home", "note", nil, primitives.RootArgs(primitives.Args{"account": "app"}))
	requireDenied(t, enforce.CodeArgument, err)
	header, _ := d.file(t, d.ID, "/home/app/note")
	assert.Nil(t, header)
}

func (d deployed) testOwnConfig(t *testing.T) {
	owner := func() string { return d.run(t, d.ID, `["stat", "-c", "%U:%G", "/home/sales/.config/roots"]`) }
	d.run(t, d.ID, `["touch", "/home/sales/.config/roots"]`)
	require.Equal(t, "root:root\n", owner())
	require.NoError(t, errorOf(d.asDeploy.Exec(t.Context(), d.ID, "ide.own-config", primitives.Args{"account": "sales"})))
	assert.Equal(t, "sales:sales\n", owner())
}

func (d deployed) testWeb(t *testing.T) {
	assert.Contains(t, d.run(t, d.ID, `["wget", "-qO-", "http://127.0.0.1:8000/"]`), title)
	// Not even a token that signs the name.
	requireDenied(t, enforce.CodeArgument, errorOf(d.asOperator.Exec(t.Context(), d.ID, "web.start", primitives.Args{"account": "root"})))
	processes := d.run(t, d.ID, `["ps", "-o", "user,args"]`)
	assert.Regexp(t, `sales +httpd`, processes)
	assert.NotRegexp(t, `root +httpd`, processes)
}

func (d deployed) testBackup(t *testing.T) {
	size := int64(64 << 20)
	if testing.Short() {
		size = 4 << 20
	}
	sent, received, args := sha256.New(), sha256.New(), primitives.Args{"db": d.Database}
	dump := io.TeeReader(io.LimitReader(rand.NewChaCha8([32]byte{}), size), sent)
	require.NoError(t, errorOf(d.asOperator.Exec(t.Context(), databaseServer, "db.restore", args, secret("MYSQL_PWD", d.passwords.Database), primitives.Stdin(dump))))
	require.Equal(t, fmt.Sprintln(size), d.run(t, databaseServer, `["stat", "-c", "%s", "/databases/`+d.Database+`/data"]`))
	out, err := d.asOperator.Exec(t.Context(), databaseServer, "db.backup", args, primitives.Stdout(received))
	require.NoError(t, err)
	assert.Equal(t, sent.Sum(nil), received.Sum(nil))
	assert.Empty(t, out.Stdout, "none of it is held")
	d.run(t, databaseServer, `["rm", "/databases/`+d.Database+`/data"]`)
}

func (d deployed) testPrune(t *testing.T) {
	d.run(t, databaseServer, `["touch", "/backups/day-1", "/backups/day-2", "/backups/day-3", "/backups/day-4"]`)
	requireDenied(t, enforce.CodeArgument, errorOf(d.asOperator.Exec(t.Context(), databaseServer, "db.prune", primitives.Args{"keep": "1+1"})))
	require.NoError(t, errorOf(d.asOperator.Exec(t.Context(), databaseServer, "db.prune", primitives.Args{"keep": 3})))
	assert.Equal(t, "/backups/day-2 /backups/day-3 /backups/day-4\n", d.run(t, databaseServer, `["sh", "-c", "echo /backups/*"]`))
}

func (d deployed) testDatabase(t *testing.T) {
	require.Equal(t, d.passwords.Database+"\n", d.text(t, databaseServer, "/databases/"+d.Database+"/password"))
	ctx, neighbour, password := t.Context(), newBench("node-a", d.Image), secret("PASSWORD", d.passwords.Database)
	ours, theirs := primitives.Args{"db": d.Database}, primitives.Args{"db": neighbour.Database}
	requireDenied(t, enforce.CodeArgument, errorOf(d.asDeploy.Exec(ctx, databaseServer, "db.create-user", theirs, password)))
	require.NoError(t, errorOf(client(t, d.worker, d.issuer.Deploy, neighbour).Exec(ctx, databaseServer, "db.create-user", theirs, password)))

	c := client(t, d.worker, d.issuer.Teardown, d.Bench)
	for what, err := range map[string]error{
		"another database":        errorOf(c.Exec(ctx, databaseServer, "db.drop", theirs)),
		"another command":         errorOf(c.Exec(ctx, databaseServer, "db.backup", ours, primitives.Stdout(io.Discard))),
		"the gateway's command":   errorOf(c.Exec(ctx, databaseServer, "vpn.release", primitives.Args{"address": d.Owner.Address})),
		"another address":         errorOf(c.Exec(ctx, gateway, "vpn.release", primitives.Args{"address": neighbour.Owner.Address})),
		"deploying another route": errorOf(d.asDeploy.WriteFile(ctx, gateway, "routes", neighbour.routeFile(), nil)),
		"another route":           errorOf(c.DeleteFile(ctx, gateway, "routes", neighbour.routeFile())),
		"stopping the server":     errorOf(c.Stop(ctx, databaseServer)),
		"removing the server":     errorOf(c.Remove(ctx, databaseServer, primitives.Force())),
		"reading the server logs": errorOf(c.Logs(ctx, databaseServer)),
	} {
		assert.ErrorIs(t, err, enforce.ErrDenied, what)
	}

	token, err := d.issuer.Teardown(d.Bench)
	require.NoError(t, err)
	misconfigured := d.node
	misconfigured.RootPassword = "wrong-password"
	require.ErrorContains(t, d.service.worker(t, misconfigured).Teardown(ctx, token, d.Bench), "exited with code 1")
	require.True(t, d.hasDatabase(t, d.Bench))
	require.Contains(t, d.text(t, gateway, "/routes/"+d.routeFile()), d.Site)
	for range 2 {
		require.NoError(t, d.worker.Teardown(ctx, token, d.Bench))
	}
	assert.Equal(t, realengine.Gone, d.State(t, d.ID))
	assert.False(t, d.hasVolume(t, d.Bench))
	assert.False(t, d.hasDatabase(t, d.Bench))
	assert.True(t, d.hasDatabase(t, neighbour))
	assert.Empty(t, d.run(t, gateway, `["ls", "/routes"]`))
	assert.Equal(t, fmt.Sprintln(d.Owner.Address), d.text(t, gateway, "/etc/wireguard/free"))
}

type writerFunc func([]byte)

func (f writerFunc) Write(p []byte) (int, error) { f(p); return len(p), nil }
