package caveat

// A source is a fact whose size bears on the cost of a caveat: a variable, or one member of it.
// Measuring members singly keeps a large label from making a caveat on another label too costly.
type source struct {
	variable, key string
	keyed         bool
}

// An extent measures a source.
type extent struct {
	size    float64 // bytes, and stepsPerElement for each element
	count   float64 // of its members
	largest float64 // the size of its largest member
	item    float64 // the most that the variable of a loop holds: a map's key, or a list's element
}

// modestFact is any fact of an ordinary call. A caveat too costly for it is refused at mint.
var modestFact = extent{size: 64, count: 16, largest: 64, item: 64}

func (x *extent) modest() bool {
	return x.size <= modestFact.size && x.count <= modestFact.count && x.largest <= modestFact.largest && x.item <= modestFact.item
}

func (x *extent) add(key string, size float64) {
	x.size += stepsPerElement + float64(len(key)) + size
	x.largest, x.item = max(x.largest, size), max(x.item, float64(len(key)))
	x.count++
}

func (f *Facts) measure(s *source) (x extent) {
	switch {
	case s.variable == argsVariable && s.keyed:
		return measureArg(f.Args[s.key])
	case s.variable == argsVariable:
		for name, value := range f.Args {
			x.add(name, measureArg(value).size)
		}
	case s.variable == labelsVariable && s.keyed:
		x.size = float64(len(f.Labels[s.key]))
	case s.variable == labelsVariable:
		for key, value := range f.Labels {
			x.add(key, float64(len(value)))
		}
	case s.variable == imageVariable || s.variable == imageIDVariable:
		for _, spelling := range f.spellings(s.variable, true) {
			x.size, x.count = max(x.size, float64(len(spelling))), x.count+1
		}
	default:
		text, _ := f.textOf(s.variable)
		x.size = float64(len(text))
	}
	return x
}

func measureArg(value any) (x extent) {
	switch value := value.(type) {
	case string:
		x.size = float64(len(value))
	case []string:
		for _, s := range value {
			x.add("", float64(len(s)))
		}
		x.item = x.largest
	default:
		x.size = scalarSize
	}
	return x
}
