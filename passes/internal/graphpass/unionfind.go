package graphpass

// unionFind divides items into sets. The zero value has each item in a set of its own.
type unionFind[T comparable] struct{ parent map[T]T }

// find returns the item that stands for an item's set.
func (u *unionFind[T]) find(item T) T {
	for {
		parent, ok := u.parent[item]
		if !ok {
			return item
		}
		if grandparent, ok := u.parent[parent]; ok {
			u.parent[item], parent = grandparent, grandparent
		}
		item = parent
	}
}

// join merges two sets. The item that stood for the first stands for both.
func (u *unionFind[T]) join(a, b T) {
	if u.parent == nil {
		u.parent = map[T]T{}
	}
	if a, b = u.find(a), u.find(b); a != b {
		u.parent[b] = a
	}
}
