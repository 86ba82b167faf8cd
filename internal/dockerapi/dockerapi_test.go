package dockerapi_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/dockerapi"
)

func TestFindTakesAnyVersionOrNone(t *testing.T) {
	for line, want := range map[string]dockerapi.Endpoint{
		"GET /containers/json":              {Route: dockerapi.List},
		"GET /v1.24/containers/json/json":   {Route: dockerapi.Inspect, Name: "json", Version: "1.24"},
		"GET /v1.57/images/host/a/b:1/json": {Route: dockerapi.ImageInspect, Name: "host/a/b:1", Version: "1.57"},
		"GET /networks/":                    {Route: dockerapi.NetworkList},
		"POST /images/create":               {Route: dockerapi.ImagePull},
		"DELETE /containers/prune":          {Route: dockerapi.Remove, Name: "prune"},
		"GET /containers/a/../b/json":       {},
		"GET /containers/a%2Fb/json":        {},
		"GET /containers//json":             {},
		"GET /Containers/json":              {},
		"GET /v1.41/v1.41/containers/json":  {},
		"PATCH /containers/web":             {},
	} {
		method, path, _ := strings.Cut(line, " ")
		got, ok := dockerapi.Find(httptest.NewRequest(method, path, nil))
		assert.Equal(t, want, got, line)
		assert.Equal(t, want.Route != "", ok, line)
	}
}

func query(raw string) *dockerapi.Query {
	return dockerapi.ReadQuery(&http.Request{URL: &url.URL{RawQuery: raw}})
}

func TestQueryReadsWhatClientsSend(t *testing.T) {
	q := query(`a=True&b=0&c=&tail=all&limit=-1&since=1700000000.5&until=0&trunc_cmd=0&filters={"label":{"b":true,"a=1":true,"c":false},"status":["exited"],"name":[]}`)
	assert.Equal(t, []bool{true, false, true}, []bool{q.Bool("a"), q.BoolOr("b", true), q.BoolOr("c", true)})
	_, given := q.Int("tail", "all")
	assert.False(t, given)
	limit, _ := q.Int("limit")
	assert.Equal(t, -1, limit)
	assert.Equal(t, time.Unix(1700000000, 5e8), q.Time("since"))
	assert.Zero(t, q.Time("until"))
	assert.Equal(t, dockerapi.Filters{"label": {"a=1", "b"}, "status": {"exited"}}, q.Filters("label", "status", "name"))
	require.ErrorContains(t, q.End(), `"trunc_cmd" is not supported`)
	q.Ignore("trunc_cmd")
	assert.NoError(t, q.End())
}

func readAll(raw string) error {
	q := query(raw)
	q.Bool("force")
	q.Int("t")
	q.Time("since")
	q.Filters("label")
	return q.End()
}

func TestQueryRefusesWhatCouldMeanTwoThings(t *testing.T) {
	for raw, want := range map[string]string{
		"force=0&force=1":                    "given twice",
		"Force=1":                            `"Force" is not supported`,
		"force=never":                        "true or false",
		"t=1.5":                              "whole number",
		"since=yesterday":                    "seconds since 1970",
		"force=%zz":                          "not URL-encoded",
		`filters={"label":[],"label":["a"]}`: "each key once",
		`filters={"Label":["a"]}`:            `cannot filter by "Label"`,
		`filters={"label":"a"}`:              "list of strings",
		"t=" + strings.Repeat("1", 64<<10):   "longer than 64 KiB",
	} {
		assert.ErrorContains(t, readAll(raw), want)
	}
}

func TestANumberIsReadUpToItsLimit(t *testing.T) {
	q := query("most=2147483647&least=-2147483648&since=68719476735.999999999")
	most, _ := q.Int("most")
	least, _ := q.Int("least")
	assert.Equal(t, []int{2147483647, -2147483648}, []int{most, least})
	assert.Equal(t, time.Unix(68719476735, 999999999), q.Time("since"))
	require.NoError(t, q.End())

	assert.ErrorContains(t, readAll("t=2147483648"), "to 2147483647")
	assert.ErrorContains(t, readAll("t=-2147483649"), "from -2147483648")
	assert.ErrorContains(t, readAll("since=68719476736"), "too far in the future")
}

func TestAHostPortIsReadUpToItsLimit(t *testing.T) {
	publishing := func(port string) *http.Request {
		body := `{"Image": "app:1", "HostConfig": {"PortBindings": {"80/tcp": [{"HostPort": "` + port + `"}]}}}`
		return httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body))
	}
	request, err := dockerapi.ReadCreate(publishing("65535"))
	require.NoError(t, err)
	assert.EqualValues(t, 65535, request.Ports[0].Host)
	_, err = dockerapi.ReadCreate(publishing("65536"))
	assert.ErrorContains(t, err, "up to 65535")
}

func TestACreateIsRefusedWithWhatToChange(t *testing.T) {
	read := func(settings string) error {
		_, err := dockerapi.ReadCreate(httptest.NewRequest(http.MethodPost, "/", strings.NewReader("{"+settings+"}")))
		return err
	}
	const image = `"Image": "app:1", `
	device := func(more string) string {
		return image + `"HostConfig": {"Devices": [{"PathOnHost": "/dev/fuse", ` + more + `}]}`
	}
	for _, c := range []struct{ allowed, refused, says string }{
		{image + `"Tty": false`, image + `"Tty": true`, "leave out -t"},
		{image + `"OpenStdin": false`, image + `"OpenStdin": true`, "leave out -i"},
		{image + `"AttachStdout": true`, image + `"AttachStdin": true`, "leave out -i"},
		{`"Image": "app:1"`, `"Image": ""`, "Image is empty"},
		{device(`"PathInContainer": "/dev/fuse"`), device(`"PathInContainer": "/dev/other"`), "another path"},
		{device(`"CgroupPermissions": "rwm"`), device(`"CgroupPermissions": "r"`), "other permissions"},
		{
			image + `"NetworkingConfig": {"front": null}`, image + `"NetworkingConfig": {"endpointsconfig": {"front": {}}}`,
			`"/NetworkingConfig/endpointsconfig" is not supported`,
		},
	} {
		assert.NoError(t, read(c.allowed), c.allowed)
		assert.ErrorContains(t, read(c.refused), c.says, c.refused)
	}
}

func readExec(body string) error {
	return dockerapi.ReadBody(httptest.NewRequest(http.MethodPost, "/", io.MultiReader(strings.NewReader(body))), new(dockerapi.Exec))
}

func TestBodyIsReadStrictlyAndNeverQuoted(t *testing.T) {
	const good = `{"Cmd":["ls"],"Container":"web","Env":null,"User":""}`
	err := readExec(good + strings.Repeat(" ", dockerapi.MaxBody-len(good)))
	require.NoError(t, err)
	for body, want := range map[string]string{
		`{"Cmd":["ls"],"Cmd":["s3cret"]}`: `"/Cmd" is given twice`,
		`{"Cmd":["ls"],"cmd":["s3cret"]}`: `"/cmd" is not supported, or is in the wrong case`,
		`{"Privileged":"s3cret"}`:         `"/Privileged" is not of the right form`,
		`{"Cmd":s3cret}`:                  "not JSON",
		good + good:                       "not JSON",
		good + strings.Repeat(" ", dockerapi.MaxBody+1-len(good)): "larger than 256 KiB",
	} {
		err := readExec(body)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "s3cret")
	}
}

func TestABodyThatIsDeclaredTooLargeIsNotRead(t *testing.T) {
	body := strings.NewReader(strings.Repeat(" ", dockerapi.MaxBody+1))
	require.ErrorContains(t, dockerapi.ReadBody(httptest.NewRequest(http.MethodPost, "/", body), new(dockerapi.Exec)), "larger than 256 KiB")
	assert.Equal(t, dockerapi.MaxBody+1, body.Len())

	body.Reset(strings.Repeat(" ", dockerapi.MaxBody))
	assert.NoError(t, dockerapi.ReadBody(httptest.NewRequest(http.MethodPost, "/", body), new(dockerapi.Exec)))
}

func FuzzRead(f *testing.F) {
	f.Add(`force=1&since=1.5&filters={"label":{"a":true}}`, `{"Cmd":["ls"]}`)
	f.Fuzz(func(t *testing.T, raw, body string) {
		badBody := readExec(body)
		for _, err := range []error{readAll(raw), badBody} {
			if err != nil {
				require.IsType(t, &dockerapi.BadRequest{}, err)
				require.Less(t, len(err.Error()), 1<<10)
			}
		}
	})
}
