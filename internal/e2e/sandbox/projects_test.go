//go:build linux

package sandbox_test

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

const mockDomain = "example.test"

// A project has a bug in the line with "price - postage", a test that finds it, and a use for the package tax.
type project struct {
	language  string
	toolchain func(*image)
	files     map[string]string

	buggy, renamed string // the file with the bug, and its better name
	oneTest        args
	uses           map[string]string // files that need the dependency, with any manifest that names it
	oneDependency  string            // how to name the package fee, to install it alone

	registry func(t *testing.T, address string) map[string]string // the content at each path
}

func goProject() project {
	return project{
		language: "go", toolchain: addGo, buggy: "sum.go", renamed: "total.go", oneTest: args{"test": "TestTotal"}, oneDependency: mockDomain + "/fee@v1.0.0",
		files: map[string]string{
			"go.mod": "module " + mockDomain + "/shop\n\ngo 1.26\n",
			"sum.go": "package shop\n\nfunc Total(price, postage int) int {\n\treturn price - postage\n}\n",
			"shop_test.go": "package shop\n\nimport \"testing\"\n\nfunc TestFree(t *testing.T) {}\n\n" +
				"func TestTotal(t *testing.T) {\n\tif Total(10, 2) != 12 {\n\t\tt.Fatal(\"wrong total\")\n\t}\n}\n",
		},
		uses: map[string]string{"taxed.go": "package shop\n\nimport \"" + mockDomain + "/tax\"\n\nconst Rate = tax.Rate\n"},
		registry: func(t *testing.T, _ string) map[string]string {
			served := map[string]string{}
			for _, name := range []string{"tax", "fee"} {
				module := mockDomain + "/" + name
				at, manifest := "/"+module+"/@v/", "module "+module+"\n"
				served[at+"list"], served[at+"v1.0.0.info"], served[at+"v1.0.0.mod"] = "v1.0.0\n", `{"Version": "v1.0.0"}`, manifest
				served[at+"v1.0.0.zip"] = zipped(t, map[string]string{
					module + "@v1.0.0/go.mod": manifest, module + "@v1.0.0/rate.go": "package " + name + "\n\nconst Rate = 20\n",
				})
			}
			return served
		},
	}
}

// ranAtInstall is the file that a project's or a package's own code makes, if it runs during an install.
const ranAtInstall = "ran-at-install"

func pythonProject() project {
	return project{
		language: "python", toolchain: addPython, buggy: "shop/sum.py", renamed: "shop/total.py", oneTest: args{"test": "test_shop.py::test_total"}, oneDependency: "fee==1.0",
		files: map[string]string{
			"shop/sum.py":  "def total(price, postage):\n    return price - postage\n",
			"test_shop.py": "import glob, runpy\n\ndef test_total():\n    assert runpy.run_path(glob.glob('shop/*.py')[0])['total'](10, 2) == 12, 'wrong total'\n",
		},
		uses: map[string]string{
			"requirements.txt": "tax\n", "test_tax.py": "import tax\n\ndef test_rate():\n    assert tax.RATE == 20\n",
			"pip.py": "open('/work/" + ranAtInstall + "', 'w')\n",
		},
		registry: func(t *testing.T, _ string) map[string]string {
			served := map[string]string{}
			for _, name := range []string{"tax", "fee"} {
				wheel, info := "/"+name+"-1.0-py3-none-any.whl", name+"-1.0.dist-info/"
				served["/"+name+"/"] = `<!DOCTYPE html><a href="` + wheel + `">` + wheel[1:] + `</a>`
				served[wheel] = zipped(t, map[string]string{
					name + ".py": "RATE = 20\n", info + "RECORD": "", info + "METADATA": "Metadata-Version: 2.1\nName: " + name + "\nVersion: 1.0\n",
					info + "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
				})
			}
			return served
		},
	}
}

func nodeProject() project {
	const scripts = `"scripts": {"test": "node --test", "postinstall": "echo > /work/` + ranAtInstall + `"}`
	return project{
		language: "node", toolchain: addNode, buggy: "lib/sum.js", renamed: "lib/total.js", oneTest: args{"file": "/work/shop.test.js"}, oneDependency: "fee@1",
		files: map[string]string{
			".gitignore": "node_modules\n", "package.json": "{" + scripts + "}\n",
			"lib/sum.js":   "module.exports = (price, postage) =>\n  price - postage\n",
			"shop.test.js": "require('assert').equal(require('./lib/' + require('fs').readdirSync('lib')[0])(10, 2), 12, 'wrong total')\n",
		},
		uses: map[string]string{
			"package.json": "{" + scripts + `, "dependencies": {"tax": "1"}}` + "\n", ".npmrc": "ignore-scripts=false\n",
			"tax.test.js": "require('assert').equal(require('tax'), 20)\n",
		},
		registry: func(t *testing.T, address string) map[string]string {
			served := map[string]string{}
			for _, name := range []string{"tax", "fee"} {
				manifest := fmt.Sprintf(`"name": %q, "version": "1.0.0", %s`, name, scripts)
				served["/"+name] = fmt.Sprintf(`{"name": %q, "versions": {"1.0.0": {%s, "dist": {"tarball": "%s/%[1]s.tgz"}}}}`, name, manifest, address)
				served["/"+name+".tgz"] = tarred(t, map[string]string{"package/package.json": "{" + manifest + "}", "package/index.js": "module.exports = 20\n"})
			}
			return served
		},
	}
}

// serveRegistry starts the project's registry on loopback, and counts its requests.
func (p project) serveRegistry(t *testing.T) (address string, requests *atomic.Int64) {
	server, requests := httptest.NewUnstartedServer(nil), new(atomic.Int64)
	served := p.registry(t, "http://"+server.Listener.Addr().String())
	server.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		if content, ok := served[r.URL.Path]; ok {
			_, _ = io.WriteString(w, content)
		} else {
			http.NotFound(w, r)
		}
	})
	server.Start()
	t.Cleanup(server.Close)
	return server.URL, requests
}

func zipped(t *testing.T, files map[string]string) string {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for name, content := range files {
		file, err := archive.Create(name)
		require.NoError(t, err)
		_, err = io.WriteString(file, content)
		require.NoError(t, err)
	}
	require.NoError(t, archive.Close())
	return out.String()
}

func tarred(t *testing.T, files map[string]string) string {
	var out bytes.Buffer
	compressed := gzip.NewWriter(&out)
	archive := tar.NewWriter(compressed)
	for name, content := range files {
		require.NoError(t, archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(content))}))
		_, err := io.WriteString(archive, content)
		require.NoError(t, err)
	}
	require.NoError(t, archive.Close())
	require.NoError(t, compressed.Close())
	return out.String()
}
