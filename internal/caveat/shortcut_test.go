package caveat_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/capdock/capdock/internal/caveat"
)

func TestALabelReadsTheSameWhereverItStands(t *testing.T) {
	run := caveat.NewRun()
	defer run.Close()
	run.Labels = map[string]string{"team": "blue", "key": "team", "empty": ""}
	for text, holds := range map[string]bool{
		`container.labels["team"] == "blue" && container.labels.empty == ""`:      true,
		`container.labels["team"] == "team"`:                                      false,
		`container.labels["missing"] == ""`:                                       false,
		`container.labels["missing"] != ""`:                                       false,
		`has(container.labels.empty) == true && !has(container.labels.missing)`:   true,
		`container.labels[container.labels["key"]] == "blue"`:                     true,
		`{"blue": 1}[container.labels.team] == 1`:                                 true,
		`(force ? container.labels["key"] : container.labels["team"]) == "blue"`:  true,
		`(!force ? container.labels["key"] : container.labels["team"]) == "blue"`: false,
		`dyn(container.labels["team"]).x == "blue"`:                               false,
		`["red", "blue"].exists(c, c == container.labels["team"])`:                true,
	} {
		program, err := caveat.Compile(text)
		require.NoError(t, err, text)
		assert.Equal(t, holds, run.Check(program) == nil, text)
	}
}

func TestARunNeverGivesAnotherTextsProgram(t *testing.T) {
	cache := caveat.NewCache()
	for decision := range 4 {
		run := caveat.NewRun()
		for i := range 40 {
			n := (i + decision/2) % 3
			program, err := run.Compile(cache, fmt.Sprintf("%d == 0", n))
			require.NoError(t, err)
			assert.Equal(t, n == 0, run.Check(program) == nil)
		}
		_, err := run.Compile(cache, "")
		assert.Error(t, err)
		run.Close()
	}
}
