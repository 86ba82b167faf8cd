//go:build !unix

package cli

import "io/fs"

func ownerOf(fs.FileInfo) (uid, gid uint32, known bool) { return 0, 0, false }
