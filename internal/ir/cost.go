package ir

// Traffic estimates the bytes that a fusion's body reads and writes.
func (f *Func) Traffic() int {
	// needed counts the elements of each value that are used, so that a slice of a large table is small.
	needed := make([]int, f.Len())
	result := f.Results[0]
	needed[result.ID] = result.Size()
	switch result.Op {
	case Place:
		needed[result.ID] = result.Args[0].Size()
	case DynamicUpdate, Scatter:
		needed[result.ID] = result.Args[1].Size()
	}
	bytes := needed[result.ID] * result.DType().Size()
	for i := len(f.Values) - 1; i >= 0; i-- {
		v := f.Values[i]
		for position, arg := range v.Args {
			wanted := min(needed[v.ID], arg.Size())
			if v.Op.IsAnchor() && v.Op != Scatter {
				wanted = arg.Size()
			} else if v.Op == DynamicUpdate && position == 0 {
				wanted = 0
			}
			needed[arg.ID] = max(needed[arg.ID], wanted)
		}
	}
	for _, param := range f.Params {
		bytes += needed[param.ID] * param.DType().Size()
	}
	return bytes
}

// Flops counts the arithmetic of one value, with a multiply-add as two.
func (v *Value) Flops() int {
	switch {
	case v.Op == Dot:
		return 2 * v.Size() * v.Args[0].Shape()[v.Args[0].Rank()-1]
	case v.Op == Conv:
		return 2 * v.Size() * v.Factor()[:v.Rank()-1].Size()
	case v.Op == Pool:
		taps := 1
		for _, w := range v.Window {
			taps *= w.Size
		}
		return v.Size() * taps
	case v.Op == Scatter:
		return v.Args[1].Size()
	case v.Op.IsAnchor():
		return max(v.Size(), v.Args[0].Size())
	case v.Op.Kind() == Elementwise:
		return v.Size()
	}
	return 0
}
