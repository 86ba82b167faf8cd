//go:build legacy

package clean

import _ "github.com/moby/moby/client"
