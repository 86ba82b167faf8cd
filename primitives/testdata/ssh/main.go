// Command ssh stands in for the ssh program. It logs its arguments, and joins its standard streams to
// the socket that the test names.
package main

import (
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"strings"
)

func main() {
	calls, err := os.OpenFile(os.Getenv("STAND_IN_LOG"), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Fprintln(calls, strings.Join(os.Args[1:], " "))
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: os.Getenv("STAND_IN_SOCKET")})
	if err != nil {
		log.Fatal("the stand-in cannot connect: ", err)
	}
	go func() {
		io.Copy(conn, os.Stdin)
		conn.CloseWrite()
	}()
	io.Copy(os.Stdout, conn)
}
