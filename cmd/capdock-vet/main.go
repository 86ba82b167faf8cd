// Capdock-vet reports code that reaches a container engine without going through a capdock fleet.
//
//	go vet -vettool=$(which capdock-vet) -bypass.allow=./internal/legacy/... ./...
//
// Package [bypass] says what it finds and what it cannot.
package main

import (
	"golang.org/x/tools/go/analysis/unitchecker"

	"github.com/capdock/capdock/primitives/primitivestest/bypass"
)

func main() { unitchecker.Main(bypass.NewAnalyzer()) }
