package main

import (
	"bufio"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// formulas maps each name to what follows it in a line such as "total = price * count + postage".
type formulas map[string][]string

// value works from left to right, in whole numbers.
func (f formulas) value(term string, depth int) (int, error) {
	if n, err := strconv.Atoi(term); err == nil {
		return n, nil
	}
	terms := f[term]
	if len(terms)%2 == 0 || depth > len(f) {
		return 0, fmt.Errorf("%s is not defined", term)
	}
	result, err := f.value(terms[0], depth+1)
	for i := 1; i < len(terms) && err == nil; i += 2 {
		var n int
		n, err = f.value(terms[i+1], depth+1)
		switch operator := terms[i]; {
		case err != nil:
		case operator == "+":
			result += n
		case operator == "-":
			result -= n
		case operator == "*":
			result *= n
		case operator == "/" && n != 0:
			result /= n
		default:
			err = fmt.Errorf("%s cannot do %s %d", term, operator, n)
		}
	}
	return result, err
}

// check reads the formulas in */*.calc, and then a file of formulas and "expect NAME NUMBER" lines.
func check(tests string) error {
	sources, _ := filepath.Glob("*/*.calc") // the pattern is well formed
	defined := formulas{}
	var verdict error
	for _, path := range append(sources, tests) {
		text, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		for line := range strings.Lines(string(text)) {
			switch words := strings.Fields(line); {
			case len(words) > 2 && words[1] == "=":
				defined[words[0]] = words[2:]
			case len(words) == 3 && words[0] == "expect":
				got, err := defined.value(words[1], 0)
				if err != nil {
					return err
				}
				report := fmt.Sprintf("ok   %s is %d", words[1], got)
				if strconv.Itoa(got) != words[2] {
					report, verdict = fmt.Sprintf("FAIL %s is %d, not %s", words[1], got, words[2]), errTestsFailed
				}
				fmt.Println(report)
			}
		}
	}
	return verdict
}

// diff prints the lines that the files below base and their namesakes in the working directory do not share.
func diff(base string) error {
	out := bufio.NewWriter(os.Stdout)
	err := fs.WalkDir(os.DirFS(base), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		before, err := os.ReadFile(filepath.Join(base, path))
		after, _ := os.ReadFile(path) // a deleted file has no lines
		if err == nil && !slices.Equal(before, after) {
			fmt.Fprintf(out, "%s\n%s%s", path, missing("-", before, after), missing("+", after, before))
		}
		return err
	})
	return errors.Join(err, out.Flush())
}

// missing returns the lines of text that other lacks, each after a mark.
func missing(mark string, text, other []byte) string {
	var lines strings.Builder
	shared := strings.Split(string(other), "\n")
	for line := range strings.SplitSeq(string(text), "\n") {
		if !slices.Contains(shared, line) {
			lines.WriteString(mark + line + "\n")
		}
	}
	return lines.String()
}
