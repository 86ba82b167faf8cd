package primitives

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/capdock/capdock/internal/docker/engine"
)

func TestSettle(t *testing.T) {
	no, lost := errors.New("no"), fmt.Errorf("%w: the reply was lost", engine.ErrUncertain)
	once, again := callTraits{}, callTraits{repeatable: true}
	read, doubted := callTraits{reads: true, repeatable: true}, callTraits{repeatable: true, inDoubt: true}
	for name, c := range map[string]struct {
		attempt callTraits
		outcome Outcome
		err     error
		want    verdict
	}{
		"a success":                       {once, Done, nil, verdict{outcome: Done}},
		"a success that can be repeated":  {again, Unchanged, nil, verdict{outcome: Unchanged, retrySafe: true}},
		"a success ends the doubt":        {doubted, Done, nil, verdict{outcome: Done, retrySafe: true}},
		"an error is never a success":     {once, Done, no, verdict{outcome: Failed, retrySafe: true}},
		"a refusal":                       {once, "", no, verdict{outcome: Failed, retrySafe: true}},
		"an unreachable daemon":           {once, "", ErrUnreachable, verdict{outcome: Failed, retrySafe: true, nothingSent: true}},
		"a secret that cannot be fetched": {once, Failed, unsent.mark(no), verdict{outcome: Failed, retrySafe: true, nothingSent: true}},
		"unreachable half way":            {once, "", tookEffect.mark(ErrUnreachable), verdict{outcome: Failed}},
		"a lost reply":                    {once, "", lost, verdict{outcome: Unknown}},
		"a lost reply, repeatable":        {again, "", lost, verdict{outcome: Unknown, retrySafe: true}},
		"a lost reply to a read":          {read, Done, lost, verdict{outcome: Failed, retrySafe: true}},
		"a bad exit code":                 {once, Failed, tookEffect.mark(no), verdict{outcome: Failed}},
		"a bad exit code, idempotent":     {again, Failed, tookEffect.mark(no), verdict{outcome: Failed, retrySafe: true}},
		"a timeout":                       {once, TimedOut, no, verdict{outcome: TimedOut}},
		"a job that ran and ended":        {again, Failed, final.mark(no), verdict{outcome: Failed}},
		"a refusal leaves the doubt":      {doubted, "", no, verdict{outcome: Unknown, retrySafe: true}},
		"and so does sending nothing":     {doubted, "", ErrUnreachable, verdict{outcome: Unknown, retrySafe: true, nothingSent: true}},
		"a failed run ends the doubt":     {doubted, Failed, tookEffect.mark(no), verdict{outcome: Failed, retrySafe: true}},
		"a taken name ends the doubt":     {doubted, "", ErrNameTaken, verdict{outcome: Failed, retrySafe: true}},
	} {
		got := settle(c.attempt, c.outcome, c.err)
		assert.Equal(t, c.err == nil, got.err == nil, name)
		assert.Equal(t, errors.Is(c.err, no), errors.Is(got.err, no), name)
		assert.False(t, got.outcome == Failed && mayHaveHappened(got.err), name)
		got.err = nil
		assert.Equal(t, c.want, got, name)
	}
}
