package compiler

import (
	"fmt"
	"slices"
	"sync"
	"time"
)

// Progress says how far a compilation has come.
type Progress struct {
	Stage       string // such as "generating code"
	Done, Total int    // steps of that stage
}

// Report describes a finished compilation.
type Report struct {
	// Notes are the choices that were made for the user, such as a batch of 1.
	Notes []string
	// Timings holds the time in each pass and stage, in the order in which they first ran. Work that
	// ran in parallel is summed.
	Timings []Timing
	// Files lists the model's files that the bundle depends on.
	Files []string
}

// Timing is the time that one pass or stage took.
type Timing struct {
	Name    string
	Elapsed time.Duration
}

// reporter gathers a Report, and passes on progress.
type reporter struct {
	Report
	progress func(Progress)
	mutex    sync.Mutex // guards Timings
}

func (r *reporter) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(r.Notes, note) {
		r.Notes = append(r.Notes, note)
	}
}

func (r *reporter) step(stage string, done, total int) {
	if r.progress != nil {
		r.progress(Progress{Stage: stage, Done: done, Total: total})
	}
}

func (r *reporter) addTime(name string, elapsed time.Duration) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if position := slices.IndexFunc(r.Timings, func(t Timing) bool { return t.Name == name }); position >= 0 {
		r.Timings[position].Elapsed += elapsed
	} else {
		r.Timings = append(r.Timings, Timing{Name: name, Elapsed: elapsed})
	}
}
