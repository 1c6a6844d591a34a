package export

import (
	"debug/elf"
	"fmt"
	"strings"

	"github.com/kiln-aot/kiln/internal/bundle"
	"github.com/kiln-aot/kiln/internal/diag"
	"github.com/kiln-aot/kiln/internal/pool"
	"github.com/kiln-aot/kiln/internal/schedule"
	pb "github.com/kiln-aot/kiln/internal/schedule/schedulepb"
)

// A cluster becomes a C function that follows its schedule. The function takes an array of bases: the
// arena, the object's data, the cluster's arguments and then its results.
const (
	arenaBase = iota
	dataBase
	firstArgumentBase
)

// cRef is an address in a kernel's table.
type cRef struct{ Base, Offset int }

// cLaunch is a step that runs a kernel.
type cLaunch struct {
	Name                 string
	Code, Tasks, Threads int
	FirstRef, Refs       int
}

// placedExecutable is an executable whose code is in the object.
type placedExecutable struct {
	*schedule.Schedule
	codeOffset int
}

func (l *library) place(hash bundle.Hash) *placedExecutable {
	if placed := l.placed[hash]; placed != nil {
		return placed
	}
	image := diag.Must(l.bundle.Image(l.executables[hash]))
	placed := &placedExecutable{diag.Must(schedule.Parse(image)), l.object.text.add(image.Code)}
	for i, kernel := range placed.Kernels { // for profilers and debuggers
		name := fmt.Sprintf("%s_%s_%d_%s", l.Name, hash.Short(), i, cName(kernel.Name))
		l.object.locals = append(l.object.locals,
			symbol{name, textSection, elf.STT_FUNC, placed.codeOffset + int(kernel.Offset), int(kernel.Size)})
	}
	l.FrameBytes = max(l.FrameBytes, int(placed.FrameBytes))
	l.scratchBytes = max(l.scratchBytes, int(placed.ScratchBytes))
	l.placed[hash] = placed
	return placed
}

// clusterFunction returns the number of a cluster's function, which equal clusters share.
func (l *library) clusterFunction(cluster *bundle.Cluster) int {
	w := clusterWriter{library: l, cluster: cluster, executable: l.place(cluster.Hash)}
	key := fmt.Sprint(cluster.Hash, cluster.Weights[l.Target])
	schedule.Walk(w.executable.Body, func(step *schedule.Step) {
		if step.Kind == pb.Step_CHECK {
			key += cString(w.placeOf(step))
		}
	})
	if number, known := l.clusterByKey[key]; known {
		return number
	}
	var weights [][]byte
	for _, blob := range cluster.Weights[l.Target] {
		weights = append(weights, diag.Must(l.bundle.Bytes(blob)))
	}
	if err := w.executable.CheckWeights(weights); err != nil {
		diag.Throw(err)
	}
	w.steps(w.executable.Body)
	l.clusterByKey[key], l.Clusters = len(l.Clusters), append(l.Clusters, w.String())
	return l.clusterByKey[key]
}

type clusterWriter struct {
	*library
	cCode
	cluster    *bundle.Cluster
	executable *placedExecutable
}

func (w *clusterWriter) resolve(ref *pb.Ref) cRef {
	index, offset := int(ref.Index), int(ref.Offset)
	switch ref.Space {
	case pb.Space_PARAM:
		return cRef{firstArgumentBase + index, offset}
	case pb.Space_RESULT:
		return cRef{firstArgumentBase + len(w.cluster.Args) + index, offset}
	case pb.Space_WEIGHT:
		return cRef{dataBase, w.dataOffset(w.cluster.Weights[w.Target][index]) + offset}
	}
	return cRef{arenaBase, offset}
}

// value returns an expression for the signed integer at a ref.
func (w *clusterWriter) value(ref *pb.Ref) string {
	at := w.resolve(ref)
	return fmt.Sprintf("load%d(bases[%d] + %d)", 8*ref.Size, at.Base, at.Offset)
}

func (w *clusterWriter) steps(steps []schedule.Step) {
	for len(steps) > 0 {
		first := len(w.Launches)
		for ; len(steps) > 0 && steps[0].Kind == pb.Step_LAUNCH; steps = steps[1:] {
			w.addLaunch(&steps[0])
		}
		if len(w.Launches) > first {
			w.line("launch(call, bases, %d, %d);", first, len(w.Launches))
			continue
		}
		w.control(&steps[0])
		steps = steps[1:]
	}
}

func (w *clusterWriter) addLaunch(step *schedule.Step) {
	kernel := step.Code
	w.Launches = append(w.Launches, cLaunch{
		Name: kernel.Name, Code: w.executable.codeOffset + int(kernel.Offset), FirstRef: len(w.Refs), Refs: len(step.Refs),
		Tasks: int(kernel.Tasks), Threads: pool.GrainOf(int(kernel.Tasks), int(kernel.Cycles)).Threads,
	})
	for _, ref := range step.Refs {
		w.Refs = append(w.Refs, w.resolve(ref))
	}
	w.MostRefs = max(w.MostRefs, len(step.Refs))
}

// control mirrors schedule.Run.
func (w *clusterWriter) control(step *schedule.Step) {
	switch step.Kind {
	case pb.Step_WHILE:
		w.block("for (;;)", func() {
			w.steps(step.Nested[0])
			w.line("if (!%s) break;", w.value(step.Refs[0]))
			w.steps(step.Nested[1])
		})
	case pb.Step_FOR:
		w.block(fmt.Sprintf("for (int64_t i%d = %d; i%[1]d < %[3]d; i%[1]d++)", w.depth, step.Low, step.High), func() {
			w.line("store32(call->arena + %d, (int32_t)i%d);", step.Refs[0].Offset, w.depth-1)
			w.steps(step.Nested[0])
		})
	case pb.Step_CASE:
		w.block(fmt.Sprintf("switch (%s)", w.value(step.Refs[0])), func() {
			for i, body := range step.Nested {
				w.block(caseLabel(i, len(step.Nested)), func() {
					w.steps(body)
					w.line("break;")
				})
			}
		})
	case pb.Step_CHECK:
		w.check(step)
	default:
		diag.Throw(diag.Errorf("it exchanges data with the host through %q, which C cannot do", step.Text).WithHint(useGo))
	}
}

// caseLabel sends an index that is out of range to the last case.
func caseLabel(position, cases int) string {
	if position == cases-1 {
		return "default:"
	}
	return fmt.Sprintf("case %d:", position)
}

func (w *clusterWriter) check(step *schedule.Step) {
	detail := "0"
	if len(step.Refs) > 1 {
		detail = w.value(step.Refs[1])
	}
	before, after, hasDetail := strings.Cut(string(step.Text), "{}")
	before = cString(w.placeOf(step) + before)
	w.block(fmt.Sprintf("if (!%s)", w.value(step.Refs[0])), func() {
		if hasDetail {
			w.line("return fail_with(call->context, %s, %s, %s);", before, detail, cString(after))
		} else {
			w.line("return fail(call->context, %s_CHECK_FAILED, %s);", strings.ToUpper(w.Name), before)
		}
	})
}

// placeOf starts a check's message with its node.
func (w *clusterWriter) placeOf(check *schedule.Step) string {
	if len(check.Profile.Sources) > 0 {
		if node, known := w.cluster.NodeOf(check.Profile.Sources[0]); known {
			return node.Place() + ": "
		}
	}
	return ""
}

// RefsOf returns a launch's part of the table.
func (l *library) RefsOf(launch cLaunch) []cRef { return l.Refs[launch.FirstRef:][:launch.Refs] }
