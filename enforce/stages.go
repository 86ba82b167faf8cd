package enforce

import "github.com/capdock/capdock/internal/inner"

// stages has the methods of an enforcer that only capdock's own packages call.
type stages struct{ e *Enforcer }

type stagesPart = inner.Part[stages]
