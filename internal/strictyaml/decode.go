package strictyaml

import (
	"encoding"
	"errors"
	"io/fs"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

func resolve(n *yaml.Node) *yaml.Node {
	if n.Alias != nil {
		return n.Alias
	}
	return n
}

// decode stores n in v. noun is what the entries are called, if v is a map.
func (d *Document) decode(n *yaml.Node, v reflect.Value, at Place, noun string) {
	if d.broken[""] {
		return
	}
	n = resolve(n)
	if v.Kind() == reflect.Pointer {
		v.Set(reflect.New(v.Type().Elem()))
		v = v.Elem()
	}
	_, isText := reflect.TypeAssert[encoding.TextUnmarshaler](v.Addr())
	switch kind := v.Kind(); {
	case n.Style&yaml.TaggedStyle != 0 && n.Tag != "!!str":
		d.fail(n.Line, at, "the tag %s is not supported; quote text that begins with !", Quote(n.Tag))
	case isNull(n) && kind == reflect.Map: // a section whose entries are all commented out
	case isNull(n):
		d.fail(n.Line, at, "has no value; give one, remove it, or put it in quotes if it is text")
	case isText:
		d.scalar(n, v, at)
	case kind == reflect.Struct:
		d.structure(n, v, at)
	case kind == reflect.Map:
		d.mapping(n, v, at, noun)
	case kind == reflect.Slice:
		d.list(n, v, at)
	case kind == reflect.Interface:
		held := reflect.New(reflect.TypeFor[string]()).Elem()
		if n.Kind == yaml.SequenceNode {
			held = reflect.New(reflect.TypeFor[[]string]()).Elem()
		}
		d.decode(n, held, at, "")
		v.Set(held)
	default:
		d.scalar(n, v, at)
	}
}

type pair struct{ key, value *yaml.Node }

// pairs returns the entries of a mapping, followed by those that << merges in and it lacks.
func (d *Document) pairs(n *yaml.Node, at Place) []pair {
	if n.Kind != yaml.MappingNode {
		d.fail(n.Line, at, "must be keys with values, as in {key: value}, with a space after each colon")
		return nil
	}
	var own, merged []pair
	seen := map[string]int{}
	for i := 0; i+1 < len(n.Content); i += 2 {
		key, value := resolve(n.Content[i]), n.Content[i+1]
		switch first, repeated := seen[key.Value]; {
		case key.Kind != yaml.ScalarNode || len(key.Value) > maxKeyLength:
			d.note(key.Line, at, "a key must be plain text of at most %d bytes; put it in quotes, or shorten it", maxKeyLength)
			continue
		case repeated:
			d.note(key.Line, at, "key %s is already on line %d; keep one of them", Quote(key.Value), first)
			continue
		case key.ShortTag() != "!!merge":
			own = append(own, pair{key, value})
		case resolve(value).Kind == yaml.SequenceNode:
			for _, source := range resolve(value).Content {
				merged = append(merged, d.pairs(resolve(source), at)...)
			}
		default:
			merged = d.pairs(resolve(value), at)
		}
		seen[key.Value] = key.Line
	}
	for _, p := range merged {
		if _, overridden := seen[p.key.Value]; !overridden {
			own, seen[p.key.Value] = append(own, p), p.key.Line
		}
	}
	return own
}

// fields are those of a struct by their keys, with those of the structs that it has inline.
type fields map[string]reflect.StructField

func (d *Document) fieldsOf(t reflect.Type) fields {
	if known, ok := d.structs[t]; ok {
		return known
	}
	found := fields{}
	for f := range t.Fields() {
		switch key, options, _ := strings.Cut(f.Tag.Get("yaml"), ","); {
		case options == "inline":
			for key, inner := range d.fieldsOf(f.Type) {
				inner.Index = slices.Concat(f.Index, inner.Index)
				found[key] = inner
			}
		case key != "" && key != "-":
			found[key] = f
		}
	}
	d.structs[t] = found
	return found
}

func (d *Document) structure(n *yaml.Node, v reflect.Value, at Place) {
	fields := d.fieldsOf(v.Type())
	for _, f := range fields {
		if n.Kind == yaml.ScalarNode && f.Tag.Get("short") != "" {
			d.decode(n, v.FieldByIndex(f.Index), at, "")
			return
		}
	}
	for _, p := range d.pairs(n, at) {
		if d.broken[""] {
			return
		}
		f, ok := fields[p.key.Value]
		if !ok {
			known := slices.Sorted(maps.Keys(fields))
			d.note(p.key.Line, at, "unknown key %s; %s", Quote(p.key.Value), Hint(p.key.Value, known))
			d.broken[at.Key(nearest(p.key.Value, known)).path()] = true // do not also call that one missing
			continue
		}
		d.decode(p.value, v.FieldByIndex(f.Index), d.reach(at.Key(p.key.Value), p.key.Line), f.Tag.Get("noun"))
	}
}

func (d *Document) mapping(n *yaml.Node, v reflect.Value, at Place, noun string) {
	v.Set(reflect.MakeMap(v.Type()))
	element := reflect.New(v.Type().Elem()).Elem()
	for _, p := range d.pairs(n, at) {
		element.SetZero()
		d.decode(p.value, element, d.reach(at.Entry(noun, p.key.Value), p.key.Line), "")
		v.SetMapIndex(reflect.ValueOf(p.key.Value).Convert(v.Type().Key()), element)
	}
}

func (d *Document) list(n *yaml.Node, v reflect.Value, at Place) {
	if n.Kind != yaml.SequenceNode {
		d.fail(n.Line, at, "must be a list, as in [a, b]")
		return
	}
	v.Set(reflect.MakeSlice(v.Type(), len(n.Content), len(n.Content)))
	for i, element := range n.Content {
		d.decode(element, v.Index(i), d.reach(at.Index(i), element.Line), "")
	}
}

func (d *Document) scalar(n *yaml.Node, v reflect.Value, at Place) {
	if n.Kind != yaml.ScalarNode {
		d.fail(n.Line, at, `must be a single value; put text that holds braces, brackets or ": " in quotes, as in "{name}"`)
	} else if err := setScalar(v, n.Value); err != nil {
		d.fail(n.Line, at, "%s: %v", Quote(n.Value), err)
	}
}

func setScalar(v reflect.Value, text string) error {
	switch target := v.Addr().Interface().(type) {
	case encoding.TextUnmarshaler:
		return target.UnmarshalText([]byte(text))
	case *time.Duration:
		duration, err := time.ParseDuration(text)
		if err != nil {
			return errors.New("must be a duration with a unit, such as 30s, 5m or 1h30m")
		}
		*target = duration
		return nil
	case *fs.FileMode:
		mode, err := strconv.ParseUint(strings.TrimPrefix(text, "0o"), 8, 9)
		if err != nil || mode == 0 {
			return errors.New("must be an octal file mode from 0001 to 0777, such as 0644")
		}
		*target = fs.FileMode(mode)
		return nil
	}
	switch {
	case v.Kind() == reflect.String:
		v.SetString(text)
	case v.Kind() == reflect.Bool:
		if !strings.EqualFold(text, "true") && !strings.EqualFold(text, "false") {
			return errors.New("must be true or false")
		}
		v.SetBool(strings.EqualFold(text, "true"))
	case v.CanInt():
		// YAML versions disagree on what 010 is.
		n, err := strconv.ParseInt(text, 10, v.Type().Bits())
		if err != nil || strconv.FormatInt(n, 10) != text {
			return errors.New("must be a whole number in plain digits, with no leading zero")
		}
		v.SetInt(n)
	default:
		return errors.New("cannot be stored in a field of type " + v.Type().String())
	}
	return nil
}
