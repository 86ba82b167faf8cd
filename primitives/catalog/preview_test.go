package catalog_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAPreviewShowsWhatACommandWillRun(t *testing.T) {
	for name, c := range map[string]struct {
		args args
		want []string
	}{
		"log.tail":  {args{"file": "web"}, []string{"run tail -n 100 /var/log/web.log"}},
		"web.start": {args{"account": "ann"}, []string{"run serve", "as user ann", "in /home/ann"}},
		"shell":     {args{"code": "ls\npwd"}, []string{"run sh -c 'ls\npwd'"}},
		"deps.install": {nil, []string{
			"run npm ci", "reach registry.example.com:443, *.example.org:443",
		}},
		"every.type": {args{"title": "Q1's lab", "apps": []string{"x", "y"}, "file": "src/a.go"}, []string{
			`run tool 'Q1'\''s lab' --dry=false --offset=0 192.0.2.1 /work/src/a.go x y crm:crm`,
			"with TAGS=a,b", "with TITLE=Q1's lab", "with secret TOKEN from sites/crm/token",
		}},
		"db.create-user": {args{"db": "_00ff"}, []string{
			"run mariadb -u root", "with secret MYSQL_PWD from mariadb/root", "with secret PASSWORD from db/_00ff",
			"on stdin CREATE USER `_00ff` IDENTIFIED BY '{PASSWORD}';\n", "then verify: run test -d /var/lib/mysql/_00ff",
		}},
	} {
		b := bind(t, sample(t), name, c.args)
		assert.Equal(t, c.want, b.Entry.Preview, name)
	}
}

func TestAPreviewShowsWhatAContainerWillReach(t *testing.T) {
	b, err := sample(t).Profile("bench", args{"bench": "b1"})
	require.NoError(t, err)
	assert.Equal(t, []string{
		"image bench:b1", "as user frappe", "with BENCH=b1", "with secret KEY from benches/b1",
		"volume b1-data at /data, writable: true, owned: true", "host path /srv/assets at /assets, writable: false",
		"network benches-3", "attach mariadb to benches-3", "capability NET_ADMIN", "device /dev/net/tun",
	}, b.Entry.Preview)

	b, err = parse(t, profile(`argv: [top, ""], host_pid: true, hazards: [host-namespace]`)).Profile("p", nil)
	require.NoError(t, err)
	assert.Equal(t, []string{"image app", "run top ''", "as user 1000:1000", "hazard host-namespace"}, b.Entry.Preview)
}
