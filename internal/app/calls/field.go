package calls

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/capdock/capdock/internal/strictyaml"
	"github.com/capdock/capdock/primitives"
)

// Input holds a caller's values by field, as encoding/json decodes them. A nil value is left out, and
// so is "" for an optional field, unless [Field.isGuard] says that it must not be.
type Input map[string]any

// A Type says what values a field takes.
type Type string

// The types, with the values that each takes.
const (
	Text      Type = "text"      // a string
	Texts     Type = "texts"     // a string, or an array of them
	Entry     Type = "entry"     // a string that names a command, profile or root
	Bool      Type = "bool"      // a bool, also as a string
	Int       Type = "int"       // a whole number from 0, also as a string
	Duration  Type = "duration"  // a string such as "90s"
	Time      Type = "time"      // a string: RFC 3339, or a duration that counts back from now
	Labels    Type = "labels"    // an object of strings
	Secrets   Type = "secrets"   // an object of strings, none of which may be shown
	Arguments Type = "arguments" // an object, whose schema is the entry's
	Data      Type = "data"      // a string, {"base64": string}, or a []byte
	Stdin     Type = "stdin"     // Data, or an io.Reader to stream
	Changes   Type = "changes"   // an array of objects, each with [ChangeFields]
)

// MaxData bounds what [Data] holds in memory. It is above the shim's limit on a file.
const MaxData = 64 << 20

// A Field is one input of a call.
type Field struct {
	Name string // in snake_case
	Type Type
	Help string

	// Positional fields come first, and a command line gives them in order.
	Positional bool
	Required   bool
	Short      string   // a flag's letter, where Docker has one
	Choices    []string // all the values of a Text, if they are few

	// option is what the field means to the library, if it is one of its options.
	option func(value any) primitives.Option
}

func positional(name string, t Type, help string) Field {
	return Field{Name: name, Type: t, Help: help, Positional: true, Required: true}
}

func option[T any](name string, t Type, help string, as func(T) primitives.Option) Field {
	return Field{Name: name, Type: t, Help: help, option: func(value any) primitives.Option { return as(value.(T)) }}
}

func toggle(name, help string, as func() primitives.Option) Field {
	return option(name, Bool, help, func(on bool) primitives.Option {
		if !on {
			return primitives.Option{}
		}
		return as()
	})
}

// A when is the value of a [Time].
type when struct {
	at       time.Time
	ago      time.Duration
	relative bool
}

func moment(at func(time.Time) primitives.Option, ago func(time.Duration) primitives.Option) func(when) primitives.Option {
	return func(w when) primitives.Option {
		if w.relative {
			return ago(w.ago)
		}
		return at(w.at)
	}
}

func (f Field) optional() Field { f.Required = false; return f }

func (f Field) short(letter string) Field { f.Short = letter; return f }

// values holds the fields that were given, each as the Go type that read returns for it.
type values map[string]any

func get[T any](v values, name string) T {
	value, _ := v[name].(T)
	return value
}

func (v values) text(name string) string { return get[string](v, name) }

func readInput(fields []Field, input Input) (values, error) {
	known := convert(fields, func(f Field) string { return f.Name })
	for _, name := range slices.Sorted(maps.Keys(input)) {
		if !slices.Contains(known, name) && input[name] != nil {
			return nil, &InputError{Reason: "unknown field " + strictyaml.Quote(name) + "; " + strictyaml.Hint(name, known)}
		}
	}
	v := values{}
	for _, f := range fields {
		if err := v.set(f, input[f.Name]); err != nil {
			return nil, err
		}
	}
	return v, nil
}

func (v values) set(f Field, given any) (err error) {
	switch {
	case given == "" && f.isGuard():
		err = errors.New("is empty")
	case f.Required && given == nil:
		err = errors.New("is missing")
	case f.Required || !Blank(given):
		v[f.Name], err = f.read(given)
	}
	if err != nil {
		return &InputError{Field: f.Name, Reason: err.Error()}
	}
	return nil
}

// Blank reports whether a value is one of those that models send for a field which they mean to leave out.
func Blank(given any) bool { return given == nil || given == "" }

// isGuard reports whether the field makes a call safer. An empty one comes from a variable that was
// never set, and to pass over it would let the call repeat itself or overwrite a file.
func (f Field) isGuard() bool { return f.Name == operation.Name || f.Name == version.Name }

// Take removes from input a field that is the server's and not the call's. If it is not there, Take returns the zero value.
func Take[T string | bool | int | time.Duration](input Input, f Field) (T, error) {
	v := values{}
	err := v.set(f, input[f.Name])
	delete(input, f.Name)
	return get[T](v, f.Name), err
}

// read returns a value as the field's Go type. Its errors never quote the value.
func (f Field) read(given any) (any, error) {
	text, isText := given.(string)
	switch f.Type {
	case Bool:
		if word := strings.ToLower(text); word == "true" || word == "false" {
			return word == "true", nil
		}
		return as[bool](given, "must be true or false")
	case Int:
		return readInt(given)
	case Duration:
		if d, err := time.ParseDuration(text); err == nil && d >= 0 {
			return d, nil
		}
		return nil, errors.New("must be a duration with a unit, such as 30s or 5m")
	case Time:
		if d, err := time.ParseDuration(text); err == nil && d >= 0 {
			return when{ago: d, relative: true}, nil
		}
		if t, err := time.Parse(time.RFC3339, text); err == nil {
			return when{at: t}, nil
		}
		return nil, errors.New("must be a time such as 2026-01-02T15:04:05Z, or how long ago, such as 10m")
	case Labels, Secrets:
		return readLabels(given)
	case Texts:
		return readTexts(given)
	case Arguments:
		args, err := as[map[string]any](given, "must be an object")
		return primitives.Args(args), err
	case Data:
		return readData(given)
	case Stdin:
		if reader, ok := given.(io.Reader); ok {
			return reader, nil
		}
		data, err := readData(given)
		return bytes.NewReader(data), err
	case Changes:
		return readChanges(given)
	}
	switch {
	case !isText:
		return nil, errors.New("must be a string")
	case f.Choices != nil && !slices.Contains(f.Choices, text):
		return nil, fmt.Errorf("must be one of %s", strings.Join(f.Choices, ", "))
	}
	return text, nil
}

func as[T any](given any, rule string) (T, error) {
	value, ok := given.(T)
	if !ok {
		return value, errors.New(rule)
	}
	return value, nil
}

func readInt(given any) (int, error) {
	var text string
	switch n := given.(type) {
	case float64:
		text = strconv.FormatFloat(n, 'f', -1, 64)
	case string, json.Number, int, int64:
		text = fmt.Sprint(n)
	}
	n, err := strconv.ParseUint(strings.TrimSuffix(text, ".0"), 10, 64)
	if err != nil || n > math.MaxInt {
		return 0, errors.New("must be a whole number, 0 or more")
	}
	return int(n), nil
}

func readLabels(given any) (map[string]string, error) {
	const rule = "must be an object of strings"
	object, err := as[map[string]any](given, rule)
	if err != nil {
		return nil, err
	}
	labels := map[string]string{}
	for key, value := range object {
		if labels[key], err = as[string](value, rule); err != nil {
			return nil, err
		}
	}
	return labels, nil
}

func readData(given any) (data []byte, err error) {
	switch given := given.(type) {
	case []byte:
		data = given
	case string:
		data = []byte(given)
	default:
		object, _ := given.(map[string]any)
		encoded, ok := object["base64"].(string)
		if data, err = base64.StdEncoding.DecodeString(encoded); !ok || err != nil || len(object) != 1 {
			return nil, errors.New(`must be a string, or {"base64": "..."} for binary data`)
		}
	}
	if len(data) > MaxData {
		return nil, fmt.Errorf("is larger than the limit of %d MiB", MaxData>>20)
	}
	return data, nil
}
