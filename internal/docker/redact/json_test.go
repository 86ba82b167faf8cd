package redact_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/capdock/capdock/internal/docker/redact"
)

func TestASecretIsRedactedAsJSONSpellsIt(t *testing.T) {
	secrets := [][]byte{[]byte("hunter&two/<x>"), []byte("c2Vj/cmV0")}
	for _, printed := range []string{`hunter\u0026two/\u003cx\u003e`, `c2Vj\/cmV0`} {
		assert.Equal(t, `"`+redact.Marker+`"`, redact.String(`"`+printed+`"`, secrets))
	}
}
