package tensor

import (
	"fmt"
	"strconv"
)

// Limits on what String shows.
const (
	shownInFull      = 200 // elements, up to which a tensor is printed whole
	shownAtEachEnd   = 3   // items of each dimension, for a larger one
	shownStringBytes = 200
)

// String formats the tensor for people, as in "float32[2,2] [[1 2] [3 4]]". Of a large tensor it
// shows only the first and last few items of each dimension.
func (t *Tensor) String() string {
	if err := t.Check(); err != nil {
		return fmt.Sprintf("invalid tensor (%v)", err)
	}
	if t.shape.Size() == 0 {
		return t.Spec().String() + " []"
	}
	p := printer{t: t, text: []byte(t.Spec().String() + " ")}
	p.print(t.shape, 0)
	return string(p.text)
}

type printer struct {
	t     *Tensor
	text  []byte
	shown int
}

// print formats the block of the given shape that starts at an element.
func (p *printer) print(shape Shape, start int) {
	if len(shape) == 0 {
		p.printElement(start)
		return
	}
	size, stride := shape[0], shape[1:].Size()
	elide := p.t.shape.Size() > shownInFull && size > 2*shownAtEachEnd
	p.text = append(p.text, '[')
	for i := 0; i < size; i++ {
		if i > 0 {
			p.text = append(p.text, ' ')
		}
		// Many small dimensions could still add up to pages.
		if p.shown > 2*shownInFull {
			p.text = append(p.text, "..."...)
			break
		}
		if elide && i == shownAtEachEnd {
			p.text, i = append(p.text, "... "...), size-shownAtEachEnd
		}
		p.print(shape[1:], start+i*stride)
	}
	p.text = append(p.text, ']')
}

func (p *printer) printElement(i int) {
	p.shown++
	if p.t.dtype == String && len(p.t.strings[i]) > shownStringBytes {
		p.text = append(strconv.AppendQuote(p.text, p.t.strings[i][:shownStringBytes]), "..."...)
	} else {
		p.text = p.t.appendElement(p.text, i)
	}
}
