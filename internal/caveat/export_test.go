package caveat

// Weigh is the cache's estimate of an entry.
func Weigh(text string, p *Program, err error) int { return weigh(text, compiled{p, err}) }
