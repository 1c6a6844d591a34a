package model

import (
	"github.com/kiln-aot/kiln/internal/graph"
	"github.com/kiln-aot/kiln/internal/tfpb"
)

// CapturedVariables binds variables as Python's loader does, through the object graph. It maps the
// name of each top-level node that hands a variable to a signature's call (a VarHandleOp) to the
// checkpoint key of its value. That is the fallback for handles that the restore op leaves unset,
// as it does when a Keras 3 model is saved with tf.saved_model.save. A TF1 model gives an empty map.
func (m *Model) CapturedVariables() (map[string]string, error) {
	keys := map[string]string{}
	if m.Checkpoint == nil || len(m.objects.GetNodes()) == 0 {
		return keys, nil
	}
	stored, err := m.Checkpoint.ObjectGraph()
	if err != nil || len(stored.GetNodes()) == 0 {
		return keys, err
	}
	matches := matchObjects(m.objects.GetNodes(), stored.GetNodes())
	for _, call := range m.Graph.Nodes {
		callee, _ := call.Attrs["f"].(graph.FuncRef)
		captured := m.objects.GetConcreteFunctions()[callee.Name].GetBoundInputs()
		if len(captured) > len(call.Inputs) {
			continue
		}
		for i, input := range call.Inputs[len(call.Inputs)-len(captured):] {
			for _, attribute := range matches[captured[i]].GetAttributes() {
				if attribute.GetName() == "VARIABLE_VALUE" && input.Output().DType == graph.Resource {
					keys[input.Node.Name] = attribute.GetCheckpointKey()
				}
			}
		}
	}
	return keys, nil
}

// matchObjects finds, for the ids of the model's objects, the checkpoint's object that the same
// path leads to from the root.
func matchObjects(saved []*tfpb.SavedObject, stored []*tfpb.TrackableObject) map[int32]*tfpb.TrackableObject {
	matches := map[int32]*tfpb.TrackableObject{}
	storedIDs := map[int32]int32{}
	taken := map[int32]bool{}
	var matched []int32
	match := func(savedID, storedID int32) {
		inRange := savedID >= 0 && int(savedID) < len(saved) && storedID >= 0 && int(storedID) < len(stored)
		if inRange && matches[savedID] == nil && !taken[storedID] {
			matches[savedID], storedIDs[savedID], taken[storedID] = stored[storedID], storedID, true
			matched = append(matched, savedID)
		}
	}
	match(0, 0)
	for next := 0; next < len(matched); next++ {
		children := map[string]int32{}
		for _, child := range matches[matched[next]].GetChildren() {
			children[child.GetLocalName()] = child.GetNodeId()
		}
		for _, child := range saved[matched[next]].GetChildren() {
			if storedID, ok := children[child.GetLocalName()]; ok {
				match(child.GetNodeId(), storedID)
			}
		}
	}

	// An optimizer's slot variable has no path: it is found by its name and the variable that it serves.
	type slotKey struct {
		name     string
		variable int32
	}
	for _, owner := range matched {
		slots := map[slotKey]int32{}
		for _, slot := range matches[owner].GetSlotVariables() {
			slots[slotKey{slot.GetSlotName(), slot.GetOriginalVariableNodeId()}] = slot.GetSlotVariableNodeId()
		}
		for _, slot := range saved[owner].GetSlotVariables() {
			if storedID, ok := slots[slotKey{slot.GetSlotName(), storedIDs[slot.GetOriginalVariableNodeId()]}]; ok {
				match(slot.GetSlotVariableNodeId(), storedID)
			}
		}
	}
	return matches
}
