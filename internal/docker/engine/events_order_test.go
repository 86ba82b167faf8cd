package engine

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestADieComesBeforeItsStop(t *testing.T) {
	for sent, want := range map[string]string{
		"kill:a die:a stop:a":           "kill:a die:a stop:a |",
		"die:a kill:a stop:a":           "die:a kill:a stop:a |",
		"kill:a stop:a die:a":           "kill:a die:a stop:a |",
		"stop:a stop:b die:b die:a":     "die:b stop:b die:a stop:a |",
		"die:a start:a stop:a die:a":    "die:a start:a die:a stop:a |",
		"stop:a destroy:a":              "stop:a destroy:a |",
		"stop:a start:b":                "start:b | stop:a",
		"stop:a health_status:a die:a":  "health_status:a die:a stop:a |",
		"stop:a kill:a die:a destroy:a": "kill:a die:a stop:a destroy:a |",
	} {
		var got []string
		order := eventOrder{dead: map[string]bool{}, handle: func(e Event) error {
			got = append(got, e.Action+":"+e.Container.ID)
			return nil
		}}
		for event := range strings.FieldsSeq(sent) {
			action, id, _ := strings.Cut(event, ":")
			require.NoError(t, order.add(Event{Action: action, Container: Container{ID: id}}))
		}
		got = append(got, "|")
		require.NoError(t, order.flush())
		assert.Equal(t, want, strings.Join(got, " "), sent)
	}
}
