package caveat

import (
	"reflect"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/interpreter"
)

// labelMap shows a container's labels to CEL. It looks one up without allocating, which is nearly
// all that caveats do, and leaves the rest to CEL's own map.
type labelMap struct{ run *Run }

var _ traits.Mapper = labelMap{}

func (m labelMap) Find(key ref.Val) (ref.Val, bool) {
	name, isText := key.(types.String)
	value, found := m.run.Labels[string(name)]
	if !isText || !found {
		return nil, false
	}
	return m.run.text(value), true
}

func (m labelMap) Contains(key ref.Val) ref.Val {
	_, found := m.Find(key)
	return types.Bool(found)
}

func (m labelMap) whole() traits.Mapper {
	return types.NewStringStringMap(types.DefaultTypeAdapter, m.run.Labels)
}

func (m labelMap) Type() ref.Type                              { return types.MapType }
func (m labelMap) Value() any                                  { return m.run.Labels }
func (m labelMap) Size() ref.Val                               { return types.Int(len(m.run.Labels)) }
func (m labelMap) Get(key ref.Val) ref.Val                     { return m.whole().Get(key) }
func (m labelMap) Equal(other ref.Val) ref.Val                 { return m.whole().Equal(other) }
func (m labelMap) Iterator() traits.Iterator                   { return m.whole().Iterator() }
func (m labelMap) ConvertToType(t ref.Type) ref.Val            { return m.whole().ConvertToType(t) }
func (m labelMap) ConvertToNative(t reflect.Type) (any, error) { return m.whole().ConvertToNative(t) }

// readLabelsDirectly makes a labelRead of each node that keys lists.
func readLabelsDirectly(keys map[int64]string) cel.ProgramOption {
	return cel.CustomDecoratorV2(func(node interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
		attribute, isAttribute := node.(interpreter.InterpretableAttribute)
		if key, listed := keys[node.ID()]; listed && isAttribute {
			return &labelRead{attribute, key}, nil
		}
		return node, nil
	})
}

// A labelRead finds a label in a third of the time that CEL's general attributes take. It leaves a
// missing label, and any read inside a loop, to CEL.
type labelRead struct {
	interpreter.InterpretableAttribute
	key string
}

func (l *labelRead) Exec(frame *interpreter.ExecutionFrame) ref.Val {
	if run, ok := frame.Activation.(*Run); ok {
		if value, found := run.Labels[l.key]; found {
			return run.text(value)
		}
	}
	return l.InterpretableAttribute.Exec(frame)
}
