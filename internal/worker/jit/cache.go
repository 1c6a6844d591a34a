package jit

import (
	"container/list"
	"sync"
)

// cache keeps compiled code by content, and drops the least recently used when it has too many entries
// or memory runs short. It never drops one that a call is using.
type cache struct {
	capacity int
	memory   *Memory

	mutex    sync.Mutex
	entries  map[digest]*entry
	families map[digest]*family
	idle     list.List // of *entry, oldest first
}

// family is the entries that differ only in the values of their baked arguments.
type family struct {
	key     digest
	baked   []int
	members int
}

// mostMembers bounds a family. Further values share one entry in which nothing is baked, since an
// argument that keeps changing costs more to compile for than to interpret.
const mostMembers = 32

type entry struct {
	*compiled
	key    digest
	family *family

	users    int
	roomFor  int           // how many concurrent calls have working memory reserved
	position *list.Element // in the idle list, while there are no users
}

func newCache(capacity int, memory *Memory) *cache {
	return &cache{capacity: capacity, memory: memory, entries: map[digest]*entry{}, families: map[digest]*family{}}
}

// find returns the entry for some arguments, which the caller must release. Failing that it says which
// of them to bake, if that is known.
func (c *cache) find(familyKey digest, args []*Value) (hit *entry, baked []int, known bool) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	f := c.families[familyKey]
	if f == nil {
		return nil, nil, false
	}
	baked = f.baked
	hit = c.entries[memberKey(familyKey, args, baked)]
	if hit == nil && f.members >= mostMembers {
		hit, baked = c.entries[familyKey], nil
	}
	if hit != nil {
		c.use(hit)
	}
	return hit, baked, true
}

func (c *cache) use(e *entry) {
	if e.users++; e.position != nil {
		c.idle.Remove(e.position)
		e.position = nil
	}
}

// add stores code, unless another call has done so meanwhile, and returns the entry as find does.
func (c *cache) add(familyKey, key digest, baked []int, code *compiled) *entry {
	c.mutex.Lock()
	e := c.entries[key]
	if e == nil {
		if c.families[familyKey] == nil {
			c.families[familyKey] = &family{key: familyKey, baked: baked}
		}
		e = &entry{compiled: code, key: key, family: c.families[familyKey]}
		e.family.members++
		c.entries[key] = e
	}
	c.use(e)
	c.mutex.Unlock()
	if e.compiled != code {
		code.close()
	}
	return e
}

// makeRoom reserves working memory for one more concurrent call, if the entry never had so many.
func (c *cache) makeRoom(e *entry) error {
	c.mutex.Lock()
	enough := e.users <= e.roomFor
	c.mutex.Unlock()
	if enough {
		return nil
	}
	if err := c.memory.Reserve(e.workingBytes); err != nil {
		return err
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	e.roomFor++
	e.reserved += e.workingBytes
	return nil
}

func (c *cache) release(e *entry) {
	c.mutex.Lock()
	if e.users--; e.users == 0 {
		e.position = c.idle.PushBack(e)
	}
	c.mutex.Unlock()
	c.evictAbove(c.capacity)
}

// evictOldest reports whether there was an entry to drop.
func (c *cache) evictOldest() bool { return c.evictAbove(0) }

// evictAbove drops the oldest idle entry if there are more entries than count.
func (c *cache) evictAbove(count int) bool {
	c.mutex.Lock()
	if len(c.entries) <= count || c.idle.Len() == 0 {
		c.mutex.Unlock()
		return false
	}
	e := c.idle.Remove(c.idle.Front()).(*entry)
	delete(c.entries, e.key)
	if e.family.members--; e.family.members == 0 {
		delete(c.families, e.family.key)
	}
	c.mutex.Unlock()
	e.close()
	return true
}

func (c *cache) size() (entries, bytes int) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for _, e := range c.entries {
		bytes += e.reserved
	}
	return len(c.entries), bytes
}
