package clean_test

import _ "github.com/moby/moby/client"
