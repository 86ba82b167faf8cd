package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/capdock/capdock/internal/app/calls"
	"github.com/capdock/capdock/internal/app/config"
	"github.com/capdock/capdock/internal/bound"
)

// flagName returns the flag that sets a field.
func flagName(f calls.Field) string {
	switch f.Type {
	case calls.Arguments:
		return "arg"
	case calls.Labels:
		return "label"
	case calls.Secrets:
		return "secret"
	case calls.Data, calls.Changes:
		return "from"
	}
	return strings.ReplaceAll(f.Name, "_", "-")
}

// fromFile reports whether a field is read whole, from a file or stdin.
func fromFile(f calls.Field) bool { return f.Type == calls.Changes || f.Type == calls.Data }

func addFlag(cmd *cobra.Command, f calls.Field) {
	flags, name := cmd.Flags(), flagName(f)
	switch f.Type {
	case calls.Changes:
		flags.String(name, stdinName, "the JSON `file` that holds "+f.Help+", or - for stdin")
	case calls.Data:
		flags.String(name, stdinName, "the `file` that holds "+f.Help+", or - for stdin")
	case calls.Stdin:
		flags.BoolP(name, f.Short, false, "pass stdin on as "+f.Help)
	case calls.Bool:
		flags.BoolP(name, f.Short, false, f.Help)
	case calls.Secrets:
		flags.StringArray(name, nil, f.Help+", each as `NAME=FILE`, or NAME=- for stdin")
	case calls.Texts:
		flags.StringArrayP(name, f.Short, nil, f.Help+"; may be repeated")
	case calls.Labels, calls.Arguments:
		flags.StringArrayP(name, f.Short, nil, f.Help+", each as `NAME=VALUE`")
	default:
		flags.VarP(&textFlag{kind: f.Type}, name, f.Short, f.Help)
	}
	if f.Choices != nil {
		complete(cmd, name, f.Choices)
	}
}

// A textFlag keeps a value as it was typed, for package calls to read.
type textFlag struct {
	kind calls.Type
	text string
}

func (t *textFlag) String() string        { return t.text }
func (t *textFlag) Type() string          { return string(t.kind) }
func (t *textFlag) Set(text string) error { t.text = text; return nil }

// readInput collects a call's fields from its arguments, flags and files.
func (c *caller) readInput(cmd *cobra.Command, args []string) (err error) {
	c.input = calls.Input{}
	for _, f := range c.call.Fields {
		switch {
		case !f.Positional:
			c.input[f.Name], err = c.readFlag(cmd, f)
		case len(args) == 0:
		case f.Type == calls.Arguments:
			c.input[f.Name], err = arguments("the argument", args)
		default:
			c.input[f.Name], args = args[0], args[1:]
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *caller) readFlag(cmd *cobra.Command, f calls.Field) (any, error) {
	flags, name := cmd.Flags(), flagName(f)
	text := flags.Lookup(name).Value.String()
	switch {
	case fromFile(f):
		return c.readData(cmd, f, text)
	case !flags.Changed(name), f.Type == calls.Stdin && text == "false":
		return nil, nil
	case f.Type == calls.Stdin:
		c.streamsStdin = true
		return c.stdin, c.takeStdin("the command's input")
	case f.Type == calls.Secrets:
		return c.readSecrets(cmd.Context(), flags.Lookup(name).Value.(pflag.SliceValue).GetSlice())
	case f.Type == calls.Bool:
		return flags.GetBool(name)
	case f.Type == calls.Texts:
		return flags.Lookup(name).Value.(pflag.SliceValue).GetSlice(), nil
	case f.Type != calls.Labels && f.Type != calls.Arguments:
		return text, nil
	}
	given := flags.Lookup(name).Value.(pflag.SliceValue).GetSlice()
	if f.Type == calls.Arguments {
		return arguments("--"+name, given)
	}
	labels, err := labelPairs(given)
	object := map[string]any{}
	for key, value := range labels {
		object[key] = value
	}
	return object, err
}

func (c *caller) readData(cmd *cobra.Command, f calls.Field, path string) (value any, err error) {
	data, err := c.readFile(cmd.Context(), path, "the "+f.Name, calls.MaxData)
	if err != nil || f.Type == calls.Data {
		return data, err
	}
	if err := json.Unmarshal([]byte(config.Trim(data)), &value); err != nil {
		return nil, fmt.Errorf("%s: %w", sourceName(path), err)
	}
	return value, nil
}

// arguments reads NAME=VALUE pairs. A name that is repeated makes a list.
func arguments(what string, given []string) (map[string]any, error) {
	all, err := pairs(what, given)
	args := map[string]any{}
	for name, values := range all {
		if args[name] = values; len(values) == 1 {
			args[name] = values[0]
		}
	}
	return args, err
}

// makeLists turns NAME=VALUE into a list of one, and NAME= into an empty one, where a list is declared.
func (c *caller) makeLists(entry bound.Entry) {
	args, _ := c.input["args"].(map[string]any)
	var schema struct {
		Properties map[string]struct {
			Type any `json:"type"`
		} `json:"properties"`
	}
	if len(args) == 0 || json.Unmarshal(entry.Schema(nil), &schema) != nil {
		return
	}
	for name, value := range args {
		if text, single := value.(string); single && schema.Properties[name].Type == "array" {
			args[name] = slices.DeleteFunc([]string{text}, func(item string) bool { return item == "" })
		}
	}
}
