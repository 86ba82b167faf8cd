package bypass

import (
	"go/ast"
	"go/types"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/types/typeutil"
)

var (
	tools  = regexp.MustCompile(`^(docker|docker-compose|podman|podman-compose|podman-remote|nerdctl|ctr|crictl)$`)
	shells = regexp.MustCompile(`^((ba|da|a|z|k)?sh|su|cmd|powershell|pwsh)$`)

	// wrappers run the command that follows their options. The last few are words of the shell.
	wrappers = regexp.MustCompile(`^(sudo|doas|pkexec|env|nohup|nice|ionice|timeout|time|xargs|setsid|stdbuf|nsenter|watch|busybox|` +
		`exec|eval|command|if|then|elif|else|while|until|do|!)$`)

	scriptFlag = regexp.MustCompile(`^(-[a-z]*c|/[cC]|-Command)$`)
	notProgram = regexp.MustCompile(`^(\d|\w+=|` + unknown + `$)`) // a duration, a variable, or who knows
)

func checkCommands(pass *analysis.Pass, files []*ast.File) {
	values := trace(pass.TypesInfo, files)
	for _, file := range files {
		for node := range ast.Preorder(file) {
			for _, argv := range commandAt(values, node) {
				if tool := toolIn(argv); tool != "" {
					pass.ReportRangef(node, "runs the %s CLI; %s", tool, remedy)
					break
				}
			}
		}
	}
}

// commandAt returns each argv that node may run.
func commandAt(v *tracer, node ast.Node) []words {
	switch node := node.(type) {
	case *ast.CallExpr:
		switch callee(v.info, node) {
		case "os/exec.Command", "os/exec.LookPath", "golang.org/x/sys/execabs.Command":
			return v.list(node.Args)
		case "os/exec.CommandContext", "golang.org/x/sys/execabs.CommandContext":
			return v.list(node.Args[1:])
		case "os.StartProcess", "syscall.Exec", "syscall.ForkExec", "syscall.StartProcess", "golang.org/x/sys/unix.Exec":
			// The path and the argv both begin with the program.
			return slices.Concat(v.list(node.Args[:1]), v.list(node.Args[1:min(2, len(node.Args))]))
		}
	case *ast.CompositeLit, *ast.AssignStmt:
		var argvs []words
		for _, value := range slices.Concat(fieldValues(v.info, node, "os/exec.Cmd", "Path"), fieldValues(v.info, node, "os/exec.Cmd", "Args")) {
			argvs = append(argvs, v.eval(value)...)
		}
		return argvs
	}
	return nil
}

func callee(info *types.Info, call *ast.CallExpr) string {
	switch f := typeutil.Callee(info, call).(type) {
	case *types.Func:
		return f.FullName()
	case *types.Builtin:
		return f.Name()
	}
	return ""
}

// toolIn returns the engine's tool that argv runs, if any. One that is only an argument, as in
// "systemctl status docker", does not count.
func toolIn(argv words) string {
	if len(argv) == 0 {
		return ""
	}
	program := strings.TrimSuffix(argv[0][strings.LastIndexAny(argv[0], `/\`)+1:], ".exe")
	switch args := argv[1:]; {
	case tools.MatchString(program):
		return program
	case shells.MatchString(program):
		if i := slices.IndexFunc(args, scriptFlag.MatchString); i >= 0 {
			return toolInScript(args[i+1:])
		}
	case program == "ssh":
		for _, i := range operands(args) {
			if tool := toolInScript(args[i+1:]); tool != "" {
				return tool
			}
		}
	case wrappers.MatchString(program):
		for _, i := range operands(args) {
			if tool := toolIn(args[i:]); tool != "" {
				return tool
			}
		}
	}
	return ""
}

// operands returns where the first operand may be. A word after an option may be that option's value.
func operands(args words) (at []int) {
	for i, arg := range args {
		if strings.HasPrefix(arg, "-") {
			continue
		}
		at = append(at, i)
		if wrappers.MatchString(arg) || !notProgram.MatchString(arg) && (i == 0 || !strings.HasPrefix(args[i-1], "-")) {
			break
		}
	}
	return at
}

// toolInScript splits roughly and ignores quotes, which errs towards a report.
func toolInScript(script words) string {
	text := strings.NewReplacer(`"`, "", `'`, "", "\\\n", " ").Replace(strings.Join(script, " "))
	for command := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune(";&|(){}`\n", r) }) {
		// A command may begin with variables, just as the arguments of env do.
		if tool := toolIn(append(words{"env"}, strings.Fields(command)...)); tool != "" {
			return tool
		}
	}
	return ""
}
