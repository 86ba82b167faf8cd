package catalog_test

import "testing"

func TestKeepChildrenIsOnlyForACommandThatWritesAndStaysInside(t *testing.T) {
	for keys, want := range map[string]string{
		"effect: write":                             "",
		"effect: destructive, output: json":         "",
		"effect: read":                              "say effect: write",
		`effect: write, egress: ["example.com:80"]`: "cannot be combined with egress",
		"effect: write, detach: true":               "keep one of them",
	} {
		loads(t, "commands: {c: {argv: [x], keep_children: true, "+keys+"}}", want)
	}
}
