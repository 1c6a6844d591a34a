// Package simcard implements the CUDA driver's API on the PTX simulator. Only tests may import it.
//
// It takes every liberty that a real driver may: work runs only when something waits for it, and a graph's
// nodes run in the order that is least like the one in which they were added. It refuses what a real driver
// leaves undefined, such as freeing what queued work needs, and counts what has not been freed.
package simcard

import (
	"fmt"
	"maps"
	"reflect"
	"sync"

	"github.com/kiln-aot/kiln/internal/cuda/driver"
	"github.com/kiln-aot/kiln/internal/cuda/ptxsim"
	"github.com/kiln-aot/kiln/internal/diag"
)

// Driver is a machine with some cards. Set its fields only while no call is in progress.
type Driver struct {
	// MemoryBytes is the size of each card's memory.
	MemoryBytes int
	// Intercept, if set, sees the name of each method that is called, and fails it with any code but zero.
	Intercept func(call string) driver.Code
	// Report, if set, returns where to count what a kernel does.
	Report func(kernel string) *ptxsim.Report

	mutex   sync.Mutex
	cards   []*card
	started bool
	stacks  map[int][]*card // the contexts of each thread
	objects map[uintptr]object
	handles uintptr
	calls   map[string]int
}

// card is a GPU and its primary context.
type card struct {
	capability int
	context    driver.Context
	retained   int
	used       int
	// fault is the first failure of queued work. As on a real card, it spoils the context for good.
	fault string
}

// object is whatever a handle or an address stands for.
type object struct {
	card  *card
	value any
}

var _ driver.API = (*Driver)(nil)

// New returns a machine with a card for each compute capability, given as 10 × major + minor.
func New(capabilities ...int) *Driver {
	d := &Driver{MemoryBytes: 8 << 30, stacks: map[int][]*card{}, objects: map[uintptr]object{}, calls: map[string]int{}}
	for _, capability := range capabilities {
		d.cards = append(d.cards, &card{capability: capability, context: driver.Context(d.newHandle())})
	}
	return d
}

// Calls returns how often each method has been called.
func (d *Driver) Calls() map[string]int {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	return maps.Clone(d.calls)
}

// Live counts, by kind, the objects that have not been freed.
func (d *Driver) Live() map[string]int {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	live := map[string]int{}
	for _, o := range d.objects {
		live[reflect.TypeOf(o.value).Elem().Name()]++
	}
	for _, c := range d.cards {
		live["context"] += c.retained
	}
	for _, stack := range d.stacks {
		live["current context"] += len(stack)
	}
	maps.DeleteFunc(live, func(_ string, count int) bool { return count == 0 })
	return live
}

// refuse ends the current call with an error.
func refuse(code driver.Code, format string, args ...any) {
	diag.Throw(&driver.Error{Code: code, Detail: fmt.Sprintf(format, args...)})
}

// serve runs one call at a time.
func (d *Driver) serve(call string, work func()) error {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.calls[call]++
	err := diag.Try(func() {
		if !d.started && call != "Cards" {
			refuse(driver.NotInitialized, "")
		}
		if d.Intercept != nil {
			if code := d.Intercept(call); code != 0 {
				refuse(code, "injected")
			}
		}
		work()
	})
	if failure, ok := err.(*driver.Error); ok { //nolint:errorlint // refuse throws it unwrapped
		failure.Call = call
	}
	return err
}

// current returns the card whose context is current on this thread.
func (d *Driver) current() *card {
	stack := d.stacks[threadID()]
	if len(stack) == 0 {
		refuse(driver.InvalidContext, "no context is current on this thread")
	}
	c := stack[len(stack)-1]
	if c.retained == 0 {
		refuse(driver.InvalidContext, "the current context has been released")
	}
	c.mustBeSound()
	return c
}

func (c *card) mustBeSound() {
	if c.fault != "" {
		refuse(driver.LaunchFailed, "%s", c.fault)
	}
}

// Handles are far apart, so that one can serve as the address of an allocation.
const handleBits = 36

func (d *Driver) newHandle() uintptr {
	d.handles++
	return uintptr(uint64(d.handles) << handleBits)
}

// create serves a call that makes an object in the current context.
func create[Handle ~uintptr](d *Driver, call string, build func(c *card) any) (handle Handle, err error) {
	err = d.serve(call, func() {
		c := d.current()
		value := build(c)
		handle = Handle(d.newHandle())
		d.objects[uintptr(handle)] = object{c, value}
	})
	return handle, err
}

// find returns an object of the current context.
func find[T any, Handle ~uintptr](d *Driver, handle Handle) *T {
	c, o := d.current(), d.objects[uintptr(handle)]
	value, ok := o.value.(*T)
	if !ok || o.card != c {
		refuse(driver.InvalidHandle, "%#x is no %s of the current context", handle, reflect.TypeFor[T]().Name())
	}
	return value
}

func destroy[T any, Handle ~uintptr](d *Driver, call string, handle Handle, last func(*T)) error {
	return d.serve(call, func() {
		if value := find[T](d, handle); last != nil {
			last(value)
		}
		delete(d.objects, uintptr(handle))
	})
}

func (d *Driver) cardAt(ordinal int) *card {
	if ordinal < 0 || ordinal >= len(d.cards) {
		refuse(driver.InvalidDevice, "")
	}
	return d.cards[ordinal]
}

func (d *Driver) Cards() (int, error) {
	return len(d.cards), d.serve("Cards", func() {
		if d.started = len(d.cards) > 0; !d.started {
			refuse(driver.NoDevice, "")
		}
	})
}

func (d *Driver) Describe(ordinal int) (described driver.Card, err error) {
	err = d.serve("Describe", func() {
		capability := d.cardAt(ordinal).capability
		described = driver.Card{Name: fmt.Sprintf("simulated sm_%d", capability), Capability: capability}
	})
	return described, err
}

func (d *Driver) RetainContext(ordinal int) (context driver.Context, err error) {
	err = d.serve("RetainContext", func() {
		c := d.cardAt(ordinal)
		c.retained++
		context = c.context
	})
	return context, err
}

// ReleaseContext does not free what is left in the context, so that Live can show it.
func (d *Driver) ReleaseContext(ordinal int) error {
	return d.serve("ReleaseContext", func() {
		c := d.cardAt(ordinal)
		if c.retained == 0 {
			refuse(driver.InvalidContext, "it was not retained")
		}
		c.retained--
	})
}

func (d *Driver) PushContext(context driver.Context) error {
	return d.serve("PushContext", func() {
		for _, c := range d.cards {
			if c.context == context && c.retained > 0 {
				d.stacks[threadID()] = append(d.stacks[threadID()], c)
				return
			}
		}
		refuse(driver.InvalidContext, "")
	})
}

func (d *Driver) PopContext() error {
	return d.serve("PopContext", func() {
		stack := d.stacks[threadID()]
		if len(stack) == 0 {
			refuse(driver.InvalidContext, "no context is current on this thread")
		}
		d.stacks[threadID()] = stack[:len(stack)-1]
	})
}
