// Package program is the logic of the probe, the only program in the test image. Its arguments,
// environment and streams are injected, so that the in-memory engine can run it too.
//
// These subcommands use nothing but what is injected:
//
//	true                     exit 0
//	exit N [TEXT...]         print TEXT, if any, on stderr and exit N
//	sleep [DURATION]         wait, for ever by default; exit 0 at once on TERM
//	echo [ARG...]            print the arguments and a newline
//	stderr [ARG...]          the same on stderr
//	argv [ARG...]            print the arguments as a JSON array
//	env [NAME]               print every NAME=value, or the value of one with no newline
//	id                       print "uid=N gid=N"
//	pwd                      print the working directory
//	cat                      copy stdin to stdout
//	sha256                   print the digest of stdin in hex
//	emit N [stderr]          write the first N bytes of [Pattern]
//	leak NAME [PIECE]        print a variable on both streams, PIECE bytes at a time, and exit 1
//	lines N [PAUSE]          print "line 1" to "line N", with a pause before each but the first
//
// These use the machine, and run only in a process made by [Self]:
//
//	stubborn                 ignore TERM, print "ready" and wait for ever
//	write PATH [TEXT]        write TEXT, or else stdin, to a file
//	read PATH                print a file
//	run-from DIR [ARG...]    copy the probe into DIR and run the copy
//	background [ARG...]      start the probe with these arguments, and do not wait for it
//	interfaces               print the names of the network interfaces that are not tunnel stubs
//	caps                     print the effective capabilities in hex
//	status FIELD             print a field of /proc/self/status, such as NoNewPrivs
//	ps                       print "PID ARGV" for each live process
//	tree                     grow six processes that are hard to kill, and print "ready"
//	hog                      take memory until killed
//	fetch URL [PATH]         get a URL through $http_proxy, and print it or save it
//	signal NAME ARGV         send a signal, such as KILL, to each process with that command line, or to "self"
//	await PATH TEXT          spin until a file holds TEXT
//	renew DIR                remove a folder and make it again
//	symlink TARGET PATH      make a link
//	swap PATH PATH           print "ready" and exchange two names for ever
//	crowd                    use up the pids limit, print "ready" and wait for ever
//	snoop                    print what /proc gives away of each process
//
// The argument "--then" joins subcommands, which run until one fails: lines 3 --then sleep.
package program

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
)

// Path is where the test image holds the probe.
const Path = "/probe"

// A Process is what one run of the probe can see.
type Process struct {
	Args           []string // without the program's own name
	Env            []string
	UID, GID       int
	Dir            string
	Stdin          io.Reader
	Stdout, Stderr io.Writer

	// real keeps a scripted run away from the files and signals of the test that hosts it.
	real bool
}

// Self returns the running process.
func Self() Process {
	dir, _ := os.Getwd() // only pwd needs it, and prints an empty line without
	return Process{
		Args: os.Args[1:], Env: os.Environ(), UID: os.Getuid(), GID: os.Getgid(), Dir: dir,
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, real: true,
	}
}

// An exitCode ends the run with no message.
type exitCode int

func (c exitCode) Error() string { return "exit " + strconv.Itoa(int(c)) }

// Run runs the subcommands in p.Args and returns the exit code. An error is 1, with a message.
func (p Process) Run(ctx context.Context) int {
	for rest := p.Args; ; {
		end := slices.Index(rest, "--then")
		if end < 0 {
			end = len(rest)
		}
		err := p.portable(ctx, arg(rest[:end], 0, ""), rest[min(1, end):end])
		if code, ok := errors.AsType[exitCode](err); ok {
			return int(code)
		}
		if err != nil {
			fmt.Fprintln(p.Stderr, "probe:", err)
			return 1
		}
		if end == len(rest) {
			return 0
		}
		rest = rest[end+1:]
	}
}

func arg(args []string, i int, otherwise string) string {
	if i < len(args) {
		return args[i]
	}
	return otherwise
}

func (p Process) println(a ...any) error {
	_, err := fmt.Fprintln(p.Stdout, a...)
	return err
}
