package main

// Where there is a C compiler, a plain go install links package net against the C library, and most
// images could not run the result. This links it statically. The shim looks up no names, so its own
// getaddrinfo keeps out glibc's, which would load shared libraries. Without cgo this file is ignored.

/*
#cgo LDFLAGS: -static
#include <netdb.h>
int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints, struct addrinfo **found) { return EAI_FAIL; }
void freeaddrinfo(struct addrinfo *found) {}
*/
import "C"
