package tokens

import (
	"fmt"
	"strings"
	"time"

	"github.com/cedar-policy/cedar-go"
)

// cedarGo signs nothing: its "token" is the text of a policy, and a further link is more conditions
// on that one policy. The policy is parsed once, and every fact is in the context, so that there
// are no entities to build or look up.
type cedarGo struct {
	// prebuilt converts the call to Cedar's types once, and freezes the clock. No service could,
	// but it shows what Cedar's evaluator costs alone.
	prebuilt bool
}

func (s cedarGo) name() string {
	if s.prebuilt {
		return "cedar-go, request prebuilt"
	}
	return "cedar-go"
}

func (cedarGo) conditions(l link) string {
	var grants []string
	for _, g := range l.grants {
		text := fmt.Sprintf("context.node == %q && %s.contains(action) && context.name like %q",
			g.Node, quoted(g.Verbs, "Action::%q"), g.Container)
		for label, value := range g.Labels {
			text += fmt.Sprintf(" && context.labels[%q] == %q", label, value)
		}
		grants = append(grants, "("+text+")")
	}
	text := " when { " + strings.Join(grants, " || ") + " }"
	if l.ttl != 0 {
		text += fmt.Sprintf(" when { context.now < datetime(%q) }", time.Now().Add(l.ttl).UTC().Format("2006-01-02T15:04:05.000Z"))
	}
	for _, c := range l.caveats {
		text += fmt.Sprintf(" when { context.labels[%q] == %q && context.priority <= %d }", c.label, c.value, c.maxPriority)
	}
	return text
}

func (s cedarGo) minter(l link) (func() (string, error), error) {
	return func() (string, error) { return "permit (principal, action, resource)" + s.conditions(l), nil }, nil
}

func (s cedarGo) attenuator(l link) (func(string) (string, error), error) {
	return func(policy string) (string, error) { return policy + s.conditions(l), nil }, nil
}

func (s cedarGo) checker(remember bool) (checker, error) {
	parsed := &memo[*cedar.PolicySet]{off: !remember}
	var entities cedar.EntityMap
	var built *cedar.Request
	return func(token string, c *call) error {
		policies, err := parsed.get(token, func(text string) (*cedar.PolicySet, error) {
			return cedar.NewPolicySetFromBytes("token", []byte(text+";"))
		})
		if err != nil {
			return err
		}
		if s.prebuilt && built == nil {
			built = new(cedarRequest(c))
		}
		request := built
		if request == nil {
			request = new(cedarRequest(c))
		}
		if decision, _ := cedar.Authorize(policies, entities, *request); decision != cedar.Allow {
			return errDenied
		}
		return nil
	}, nil
}

func cedarRequest(c *call) cedar.Request {
	labels := make(cedar.RecordMap, len(c.labels))
	for label, value := range c.labels {
		if label != "priority" {
			labels[cedar.String(label)] = cedar.String(value)
		}
	}
	return cedar.Request{
		Principal: cedar.NewEntityUID("Token", "bearer"),
		Action:    cedar.NewEntityUID("Action", cedar.String(c.verb)),
		Resource:  cedar.NewEntityUID("Container", cedar.String(c.container)),
		Context: cedar.NewRecord(cedar.RecordMap{
			"node": cedar.String(c.node), "name": cedar.String(c.container), "labels": cedar.NewRecord(labels),
			"priority": cedar.Long(c.priority), "now": cedar.NewDatetime(time.Now()),
		}),
	}
}
