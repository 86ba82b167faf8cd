package caveat_test

import (
	"runtime"
	"strings"
	"testing"
	"unsafe"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/caveat"
)

func TestARunDoesNotHoldOnToALargeFact(t *testing.T) {
	r := caveat.NewRun()
	defer r.Close()
	r.Image = strings.Repeat("a", 1<<10)
	image := weak.Make(unsafe.StringData(r.Image))
	require.NoError(t, r.Check(compile(t, `container.image != ""`)))
	r.Facts = caveat.Facts{}
	runtime.GC()
	assert.Nil(t, image.Value())
}
