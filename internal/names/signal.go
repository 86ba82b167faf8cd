package names

import (
	"slices"
	"strconv"
	"strings"
)

// signals has Linux's signals by number, as on x86, ARM, RISC-V and most other architectures. The C library
// keeps 32 and 33 for itself.
var signals = strings.Split(",HUP,INT,QUIT,ILL,TRAP,ABRT,BUS,FPE,KILL,USR1,SEGV,USR2,PIPE,ALRM,TERM,STKFLT,CHLD,CONT,STOP,TSTP,"+
	"TTIN,TTOU,URG,XCPU,XFSZ,VTALRM,PROF,WINCH,IO,PWR,SYS,,,"+
	"RTMIN,RTMIN+1,RTMIN+2,RTMIN+3,RTMIN+4,RTMIN+5,RTMIN+6,RTMIN+7,RTMIN+8,RTMIN+9,RTMIN+10,RTMIN+11,RTMIN+12,RTMIN+13,RTMIN+14,RTMIN+15,"+
	"RTMAX-14,RTMAX-13,RTMAX-12,RTMAX-11,RTMAX-10,RTMAX-9,RTMAX-8,RTMAX-7,RTMAX-6,RTMAX-5,RTMAX-4,RTMAX-3,RTMAX-2,RTMAX-1,RTMAX", ",")

// Signal returns the one name of a signal, such as HUP for HUP, SIGHUP, hup or 1. It returns "" if Linux has
// no such signal.
func Signal(text string) string {
	for number, name := range signals {
		if name != "" && (strings.EqualFold(text, name) || strings.EqualFold(text, "SIG"+name) || text == strconv.Itoa(number)) {
			return name
		}
	}
	return ""
}

// SignalNumber returns the number of a signal, or 0 if there is no such signal.
func SignalNumber(text string) int { return slices.Index(signals, Signal(text)) }

// Signals returns the name of every signal.
func Signals() []string {
	return slices.DeleteFunc(slices.Clone(signals), func(name string) bool { return name == "" })
}
